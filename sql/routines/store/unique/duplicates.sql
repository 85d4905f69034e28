-- Finds the keys of a unique index that several rows have. Touches outdex.key_notes and outdex.duplicate_keys.
--
-- Two batches that commit at the same time do not see each other's entries. So a batch only notes the keys that it has
-- changed, and maintenance looks those keys up afterwards. The whole table is read only after a build, or after a sweep
-- that may have removed duplicates.

create or replace function outdex.note_all_keys(build_id int) returns void language sql as $$
    insert into outdex.key_notes (build)
    select id from outdex.builds where id = build_id and built and outdex.is_unique(definition)
$$;

-- A query for the typed keys of the build's rows, with their `source` and `identity`. A row with a set of entries can
-- have one key several times, and counts once.
create or replace function outdex.keys_of_rows(build outdex.builds) returns text language sql stable as $$
    select format('select %s * from (%s) e', case when outdex.has_set(build.definition) then 'distinct' end,
                  outdex.keys_of_entries(build.definition, outdex.table_of(build), format(
                      ', t._source collate "C" as source, array[%s] as identity',
                      outdex.identity_texts(build.definition))))
$$;

-- Looks up the keys in the notes, for ten seconds at most.
create or replace function outdex.check_noted_keys(serving outdex.builds) returns void language plpgsql
set enable_seqscan = off as $outer$
declare
    last_round timestamptz := clock_timestamp() + interval '10 s';
    noted text[];
    -- A known duplicate that only shares its hash with a noted key is looked up again too, and so is put back.
    statement text := format($$
        with noted as (select %1$s from unnest($2) n (key), lateral (%2$s) k),
        forgotten as (delete from outdex.duplicate_keys
                      where build = $1 and hash = any (array(select hash from noted)) returning key collate "C")
        insert into outdex.duplicate_keys
        select $1, %1$s
        from (select distinct k.* from (select key from noted union all select key from forgotten) n, lateral (%2$s) k
              where exists (select from (%3$s) e where %4$s offset 1)) k$$,
        outdex.stored_key(serving.definition), outdex.typed_key(serving.definition, 'n.key::text[]'),
        outdex.keys_of_rows(serving), outdex.keys_equal(serving.definition));
begin
    while clock_timestamp() < last_round loop
        with taken as (
            delete from outdex.key_notes where ctid = any (array(
                select ctid from (
                    select ctid, sum(cardinality(keys)) over (rows unbounded preceding) - cardinality(keys) as earlier
                    from outdex.key_notes where build = serving.id and keys is not null limit 5000) n
                where earlier < 20000))
            returning keys)
        select array_agg(key) into noted from taken, unnest(keys) key;
        exit when noted is null;
        execute statement using serving.id, noted;
        exit when cardinality(noted) < 5000;
    end loop;
end $outer$;

-- Brings outdex.duplicate_keys up to date with the notes.
create or replace function outdex.find_duplicates(build_id int) returns void language plpgsql security definer
set search_path = pg_catalog, pg_temp set enable_seqscan = on set jit = off as $$
declare
    serving outdex.builds := (select c from outdex.builds c where id = build_id and live and definition ? 'unique');
begin
    if serving.id is null or not pg_try_advisory_xact_lock('outdex.key_notes'::regclass::int, build_id) then
        return;
    elsif not exists (select from outdex.key_notes where build = build_id and keys is null) then
        perform outdex.check_noted_keys(serving);
        return;
    end if;
    delete from outdex.key_notes where build = build_id;
    delete from outdex.duplicate_keys where build = build_id;
    execute format('insert into outdex.duplicate_keys select $1, %1$s '
                   'from (select %2$s from (%3$s) e group by %2$s having count(*) > 1) k',
                   outdex.stored_key(serving.definition),
                   (select string_agg('k' || place, ', ') from outdex.key_columns(serving.definition)),
                   outdex.keys_of_rows(serving))
    using build_id;
end $$;

-- A query for `outdex duplicates`, or null if the live build is not unique. It gives each row that shares a key, as
-- {key, source, identity}. The rows of one key are together.
create or replace function outdex.duplicates_query(index_name text) returns text language sql stable as $outer$
    select format($$
        select pg_catalog.json_build_object('key', pg_catalog.json_object(%L::text[], d.key), 'source', e.source,
                                            'identity', pg_catalog.json_object(%L::text[], e.identity))
        from outdex.duplicate_keys d, lateral (%s) k, lateral (select * from (%s) e where %s offset 0) e
        where d.build = (select id from outdex.live_build(%L)) order by d.key collate "C", e.source, e.identity$$,
        array(select name from outdex.key_columns(definition) order by place), outdex.texts(definition->'identity'),
        outdex.typed_key(definition, 'd.key'), outdex.keys_of_rows(serving), outdex.keys_equal(definition), index)
    from outdex.live_build(index_name) serving where outdex.is_unique(definition)
$outer$;
