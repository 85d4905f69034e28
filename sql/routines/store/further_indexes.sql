-- The further indexes that `also_index` declares on an index table. Touches those, and outdex.further_indexes.
--
-- They are no part of a definition, so changing them needs no rebuild. A new build has them from its start, so an entry
-- that one of them refuses is parked like any other. `apply` adds them to the tables that exist, concurrently.

create or replace function outdex.further_digest(sql text) returns text language sql stable as $$
    select left(md5(convert_to(sql, 'UTF8')), 12)
$$;

-- The further indexes that a table and its partitions have, without those that are part of a partitioned index.
create or replace function outdex.further_indexes_on(target regclass)
returns table (id regclass, relation oid, digest text, is_valid boolean, is_partitioned boolean)
language plpgsql stable as $$
#variable_conflict use_column
begin
    return query
    select indexrelid::regclass, indrelid, digest, indisvalid, relkind = 'I'
    from outdex.family_of(target) member join pg_index on indrelid = member join pg_class c on c.oid = indexrelid,
         substring(relname::text collate "default" from '^_outdex_\d+_also_([0-9a-f]{12})') digest
    where digest is not null and not relispartition;
end $$;

-- `relation` is the build's table or one of its partitions.
create or replace function outdex.further_index_creation(build_id int, further outdex.further_indexes,
                                                         relation regclass, is_concurrent boolean) returns text
language sql stable as $$
    select format(E'create index%s %I on %s %s\n', case when is_concurrent then ' concurrently' end,
                  concat_ws('_', '_outdex', build_id, 'also', further.digest, case when relispartition then oid end),
                  relation, further.sql)
    from pg_class where oid = relation
$$;

-- Gives a build's table the further indexes that it lacks. This blocks its writers, so the table should be new. One
-- that does not fit the columns is for a newer definition, which `apply` has yet to give the index.
create or replace function outdex.add_further_indexes(build outdex.builds) returns void language plpgsql as $$
declare
    target regclass := to_regclass(outdex.table_of(build));
    statements text[] := array(
        select outdex.further_index_creation(build.id, f, target, false) from outdex.further_indexes f
        where index = build.index and target is not null
          and digest not in (select digest from outdex.further_indexes_on(target) where relation = target));
    statement text;
begin
    perform set_config('search_path', outdex.search_path_of('store'), true);
    foreach statement in array statements loop
        begin
            execute statement;
        exception when undefined_column or undefined_function or undefined_object or datatype_mismatch then
            null;
        end;
    end loop;
    perform pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
end $$;

-- The statements that `apply` must still run for one index, or with a null name for all. Only the first is sure to be
-- right. A live build whose table is about to be replaced by one of another shape is left as it is.
--
-- PostgreSQL cannot index a partitioned table concurrently. So each partition is indexed by itself, and the statement
-- for the whole table then only gathers those indexes.
create or replace function outdex.further_index_statements(only_index text)
returns table (index_name text, statement text, is_concurrent boolean) language sql stable as $$
    with built as materialized (
        select c.id, index, root from outdex.builds c, to_regclass(outdex.table_of(c)) root
        where index = coalesce(only_index, index) and root is not null and not exists (
            select from outdex.builds next
            where next.index = c.index and c.live and not outdex.has_same_shape(next.definition, c.definition))
    ), present as materialized (
        select index, root, p.* from built, outdex.further_indexes_on(root) p)
    select index, statement, is_concurrent from (
        select 1, index, format(case when is_partitioned
                                     then 'select outdex.take_locks(array[%2$L::regclass], ''access exclusive''); '
                                          'drop index %1$s'
                                     else 'drop index concurrently %1$s' end, id, root), not is_partitioned
        from present
        where not is_valid or (index, digest) not in (select index, digest from outdex.further_indexes)
        union all
        select case when relkind = 'r' then 2 else 3 end, index,
               concat(case when relkind = 'p'
                           then format('select outdex.take_locks(array[%L::regclass], ''share''); ', root) end,
                      outdex.further_index_creation(built.id, f, member, relkind = 'r')), relkind = 'r'
        from built join outdex.further_indexes f using (index), outdex.family_of(root) member
        join pg_class m on m.oid = member
        where not exists (select from present p
                          where p.digest = f.digest and is_valid and relation in (built.root, member))
    ) s (step, index, statement, is_concurrent) order by step
$$;

-- A step of `apply`. It records the list, and reports what outdex.further_index_statements() will then give.
create or replace function outdex.declare_further_indexes(index_name text, wanted jsonb) returns jsonb
language plpgsql as $$
declare
    is_changed boolean;
    statements text[];
begin
    delete from outdex.further_indexes where index = index_name and not wanted ? sql;
    is_changed := found;
    insert into outdex.further_indexes
    select index_name, outdex.further_digest(sql), sql from unnest(outdex.texts(wanted)) sql on conflict do nothing;
    is_changed := is_changed or found;
    statements := array(select statement from outdex.further_index_statements(index_name));
    return case when is_changed or statements <> '{}' then jsonb_build_object(
        'change', 'update the also_index of', 'statements', statements,
        'cost', case when statements::text ~ 'create index concurrently'
                     then 'reads the index table, and blocks no reader or writer' end) end;
end $$;

-- Notes the mistakes under an index's `also_index`.
create or replace function outdex.check_further_indexes(definition jsonb, written jsonb, line anyelement) returns void
language sql as $$
    select outdex.note_mistake(line, format('also_index `%s`: %s', sql, objection),
                               'Write what follows CREATE INDEX ON the table. It can use the index''s columns, and '
                               'the extensions that the store has')
    from unnest(outdex.texts(written)) sql,
         outdex.objection_in_table(definition, format(E'create index on outdex.probe %s\n', sql)) objection
    where objection is not null
$$;
