-- A function may build its SQL as it runs, or be written in another language, so its text does not show what it reads.
-- But every relation that it reads is locked until the transaction ends. So after reading rows through such a function,
-- the relay looks at its own locks. A relation that is not watched becomes watched, and the table is refilled. No entry
-- can have depended on that relation before it was first read. Touches outdex.seen_reads.

-- The dependencies of a `derive`, with those that a dynamic function adds: the relations that it has been seen to read,
-- those under the file's `watch`, and those that the expression's literals name. The locks cannot show whether it reads
-- a table that is locked anyway. So outdex.with_watches() takes a function that runs queries to read those too.
create or replace function outdex.with_unnamed_reads(spec outdex.spec, expression text, uses outdex.dependency[])
returns outdex.dependency[] language plpgsql stable as $$
declare
    reader outdex.dependency := (select d from unnest(uses) d where kind = 'dynamic'
                                 order by name <> 'execute' limit 1);
begin
    return case when reader.kind is null then uses else outdex.dependencies(uses || array(
        select row('relation', c.oid, null, null, reader.via, reader.schemas)::outdex.dependency from pg_class c
        where c.oid = any (array(
            select outdex.seen_reads_of(spec)
            union
            select outdex.table_in(schema_name, table_name) from unnest(spec.watches)
            union
            select d.id from outdex.tokens(expression) t, outdex.dependencies_of_text(token, reader.schemas) d
            where t.kind = 'literal' and d.kind = 'relation')))) end;
end $$;

-- If such a function were taken to read the indexed table, every write would cause a refill. So the file must have a
-- `watch` for that table. Returns why it does not do, or null.
create or replace function outdex.obstacle_in_dynamic_sql(spec outdex.spec, uses outdex.dependency[]) returns text
language sql stable as $$
    select format(E'calls the function %s, which builds SQL as it runs, and so may read other rows of table %s.\nWrite '
                  'its queries out, or add a `watch` for that table, which is `select %s` if it reads none',
                  id::regproc, spec.table_name,
                  (select string_agg(format('changed.%I', part), ', ') from unnest(outdex.identity_columns(spec)) part))
    from unnest(uses) where (kind, name) = ('dynamic', 'execute') and not exists (
        select from unnest(spec.watches) w where (w.schema_name, w.table_name) = (spec.schema_name, spec.table_name))
    limit 1
$$;

create or replace function outdex.seen_reads_of(spec outdex.spec) returns setof oid language plpgsql stable as $$
begin
    return query select relation::oid from outdex.seen_reads
                 where table_name = outdex.table_name_of(spec)
                   and tenant = case when spec.is_tenant then spec.schema_name else '' end;
end $$;

-- The users' tables and views that this transaction has locked, other than `known` and their partitions. A partition
-- that is locked together with its parent is left to the parent.
create or replace function outdex.other_locked_relations(known oid[]) returns oid[] language plpgsql as $$
declare
    locked oid[] := array(select relation from pg_locks where pid = pg_backend_pid() and locktype = 'relation');
begin
    return array(select oid from pg_class c
                 where oid = any (locked) and oid >= @FIRST_USER_OID@ and relkind in ('r', 'p', 'v', 'm', 'f')
                   and relnamespace <> 'outdex'::regnamespace and relpersistence <> 't' and oid <> all (known)
                   and not exists (select from pg_partition_ancestors(c.oid)
                                   where relid <> c.oid and relid = any (locked || known)));
end $$;

-- The relations that a layout's queries are known to lock.
create or replace function outdex.expected_reads(layout outdex.layout) returns oid[] language sql stable as $$
    select array(select relation from unnest(layout.captures)
                 union
                 select object from outdex.namesakes(layout.names, layout.schemas) where kind = 'view' order by 1)
$$;

-- Records the relations, which changes the fingerprint. `tenant_name` is empty for a table with no tenants. It returns
-- false, so that a query can call it without giving a row.
create or replace function outdex.note_reads(spec_name text, tenant_name text, relations oid[]) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    insert into outdex.seen_reads select spec_name, tenant_name, unnest(relations) on conflict do nothing;
    if found then
        update outdex.tenants set due_since = coalesce(due_since, now())
        where table_id = (select id from outdex.tables where name = spec_name) and schema = tenant_name;
        perform outdex.bump_generation('source');
    end if;
    return false;
end $$;

-- A query of two arrays for a table with no tenants, made to look at its locks after its last row.
create or replace function outdex.noting_reads(spec outdex.spec, layout outdex.layout, query text) returns text
language sql stable as $$
    select case when layout.has_dynamic_functions and query is not null then format(
        E'(%s\n) union all select null, null where outdex.note_reads(%L, '''', outdex.other_locked_relations(%L))',
        query, outdex.name_of(spec), outdex.expected_reads(layout)) else query end
$$;
