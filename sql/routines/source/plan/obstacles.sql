-- Why a table cannot be captured. Each routine returns a message for the user, or null if nothing is in the way.

create or replace function outdex.obstacle_to_capture(schema_name text, table_name text) returns text
language plpgsql stable as $$
begin
    return (
        with member as (
            select id, relkind, relpersistence
            from outdex.family_of(outdex.relation_named(schema_name, table_name)) id join pg_class c on c.oid = id
        )
        select format('table %s.%s ', schema_name, table_name) || case
            when relation is null then E'does not exist.\nBring it back, or change the file and run `outdex apply`'
            when extension_obstacle is not null then extension_obstacle
            when exists (select from member where relkind not in ('r', 'p'))
                then E'is a view or a foreign table, or has such a partition.\nName an ordinary table'
            when exists (select from member where relpersistence <> 'p')
                then (select format(E'is unlogged, so a crash would empty it unseen.\nRun ALTER TABLE %s SET LOGGED',
                                    min(id)::regclass) from member where relpersistence <> 'p')
            when exists (select from pg_inherits join pg_class c on c.oid = inhparent
                         where c.oid = relation and relkind = 'r')
                then E'is a parent in old-style inheritance.\nIndex its children, or use declarative partitions'
            when row_security_active(relation)
                then E'hides rows by row-level security.\nUse a role that bypasses it'
            when current_setting('outdex.tenant', true) <> '' and '_schema' = any (outdex.column_names(relation))
                then E'has a column _schema, which is the name for its tenant.\nRename it' end
        from outdex.relation_named(schema_name, table_name) relation,
             lateral (select min(obstacle) from outdex.extension_tables(array(select outdex.family_of(relation)))
                     ) e (extension_obstacle));
end $$;

-- Why a change to this table cannot be noted by the values of these columns.
create or replace function outdex.obstacle_to_noting(relation regclass, names text[]) returns text
language sql stable as $$
    select coalesce(outdex.obstacle_in_encoding(relation, names),
                    case when outdex.uses_wal() then outdex.obstacle_to_decoding(relation, names) end)
$$;

-- Whether the indexed table or a table that it watches cannot be captured. A pattern has no tables of its own.
create or replace function outdex.has_obstacle_to_capture(spec outdex.spec, layout outdex.layout) returns boolean
language plpgsql stable as $$
begin
    return exists (select from outdex.named_tables(spec, layout)
                   where not spec.has_tenants and outdex.obstacle_to_capture(schema_name, table_name) is not null);
end $$;

-- Why not even the fact that a row of this table has changed can be noted.
create or replace function outdex.obstacle_to_watching(relation oid) returns text language sql stable as $$
    select case when relkind = 'm' then format(E'%s is a materialized view, which has no triggers.\nUse a plain view',
                                               relation::regclass)
                else coalesce(outdex.obstacle_to_capture(nspname, relname),
                              outdex.obstacle_to_noting(relation, '{}')) end
    from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid = relation
$$;

create or replace function outdex.obstacle_to_identity(spec outdex.spec) returns text language plpgsql stable as $$
begin
    return (
        select coalesce(
            format('the identity (%s) of table %s ', array_to_string(identity, ', '), outdex.name_of(spec)) || case
                when outdex.unique_key(relation, identity) is null or cardinality(identity) <> (
                    select count(*) from pg_attribute
                    where attrelid = relation and attname = any (identity) and attnotnull)
                    then E'is not unique and not null.\nIt needs a primary key, or NOT NULL and a unique index'
                when virtual is not null
                    then format(E'has the virtual column %s, which a trigger cannot read.\nLeave it out', virtual)
                else (select format(E'may hold nulls, since the constraint %1$I is NOT VALID.\nRun ALTER TABLE %2$s '
                                    'VALIDATE CONSTRAINT %1$I', conname, relation)
                      from pg_constraint join pg_attribute on attrelid = conrelid and attnum = conkey[1]
                      where conrelid = relation and contype = 'n' and not convalidated and attname = any (identity)
                      order by conname limit 1) end,
            outdex.obstacle_to_noting(relation, identity))
        from outdex.relation_of(spec) relation, outdex.identity_columns(spec) identity,
             outdex.virtual_column(relation, identity) virtual);
end $$;

-- The columns, in order, of a unique index whose columns are all NOT NULL and all in `identity`. With a null
-- `identity`, those of the primary key. Null if there is no such index.
create or replace function outdex.unique_key(relation regclass, identity text[]) returns text[]
language plpgsql stable as $$
begin
    return (
        select array_agg(attname::text order by place)
        from pg_index, unnest(indkey::int2[]) with ordinality k (number, place)
        left join pg_attribute on attrelid = relation and attnum = number
        where indrelid = relation and indisunique and indisvalid and indpred is null and place <= indnkeyatts
          and (identity is not null or indisprimary)
        group by indexrelid, indisprimary
        having bool_and(coalesce(attnotnull and coalesce(attname = any (identity), true), false))
        order by indisprimary desc, indexrelid limit 1);
end $$;

-- The first of these columns that is virtual, or null. A trigger reads such a column as null.
create or replace function outdex.virtual_column(relation regclass, names text[]) returns text
language plpgsql stable as $$
begin
    return (
        select min(attname::text) from pg_attribute
        where attrelid = relation and attname = any (names) and attgenerated = 'v');
end $$;
