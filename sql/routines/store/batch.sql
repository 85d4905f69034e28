-- What the indexer runs for each batch. Touches an index table, outdex.tombstones, outdex.parked and outdex.progress.

-- The entries of the rows in `rows_sql`, which has the inputs under their names and types. Its other columns pass
-- through. If the index has several stores, only this one's entries are given.
create or replace function outdex.entries_query(definition jsonb, rows_sql text) returns text language plpgsql stable as $$
declare
    alias text := quote_ident(definition->>'alias');
    store text := (select name from outdex.installation where part = 'store');
    computed jsonb;
    placement text;
begin
    for computed in select jsonb_array_elements(definition->'compute') loop
        rows_sql := format(case when (computed->'is_set')::boolean
            then E'select * from (%1$s) %2$s, lateral (select distinct (%3$s\n)::%4$s %5$s as %6$I) "outdex set"'
            else E'select *, (%3$s\n)::%4$s %5$s as %6$I from (%1$s) %2$s' end,
            rows_sql, alias, computed->>'sql', computed->>'type', 'collate ' || (computed->>'collation'), computed->>'name');
    end loop;
    select format('%s >= greatest(%s)', min(weight) filter (where name = store),
                  string_agg(weight, ', ') filter (where name <> store)) into placement
    from unnest(outdex.texts(definition->'stores')) name,
         format('pg_catalog.md5(%L || coalesce(%I::text, '''')) collate "C"', name || ':', definition->'key'->0->>'name') weight
    having count(*) > 1;
    return format(E'select * from (%s) %s where (%s\n) and %s', rows_sql, alias, coalesce(definition->>'where', 'true'),
                  coalesce(placement, 'true'));
end $$;

-- SQL that is true if the entry `t` has the identity whose texts are in the columns i1, i2... of `b`.
create or replace function outdex.identity_match(definition jsonb) returns text language sql stable as $$
    select string_agg(format('t.%I %s %s b.i%s::%s', name, collated, outdex.operator_for(to_regtype(type), '='), place, type)
        || case when outdex.is_plain(to_regtype(type)) then ''
                else format(' and pg_catalog.concat(t.%I) collate "C" = b.i%s', name, place) end, ' and ' order by place)
        || ' and t._source collate "C" = b.source'
    from outdex.identity_parts(definition)
$$;

create or replace function outdex.identity_digest(definition jsonb) returns text language sql stable as $$
    select format('pg_catalog.md5(array[%s]::text)::uuid', string_agg('b.i' || place, ', ' order by place))
    from outdex.identity_parts(definition)
$$;

-- The records of a batch that are newer than what the copy has, with the texts of their first `width` inputs.
create or replace function outdex.news_query(copy outdex.copies, width int) returns text language sql stable as $outer$
    select format($$
    select * from (select pg_catalog.unnest($1::text[]) as source, pg_catalog.unnest($2::int8[]) as version,
                          pg_catalog.unnest($3::int8[]) as flags, %s) b
    where flags & 2::int8 = 0
       or not exists (select from %s t where %s and t._version >= b.version offset 0)
          and not exists (select from outdex.tombstones t
                          where copy = %s and t.source = b.source and digest = %s and t.version >= b.version offset 0)$$,
        string_agg(format('pg_catalog.unnest($%s::text[]) as i%s', place + 3, place), ', '), outdex.table_of(copy),
        outdex.identity_match(copy.definition), copy.id, outdex.identity_digest(copy.definition))
    from generate_series(1, width) place
$outer$;

-- Entries with one key then meet their B-tree page while it is in the cache. Byte order is enough for that, and cheap.
create or replace function outdex.batch_order(copy outdex.copies) returns text language sql stable as $$
    select format('order by %I %s', c->>'name', outdex.byte_order(c->>'type'))
    from jsonb_array_elements(copy.definition->'columns') c
    where copy.keyed and c->>'name' = copy.definition->'key'->0->>'name'
$$;

-- One statement that applies a batch with at most one record for each row, and counts those that were news. Its
-- parameters are arrays: sources, versions, flags, and the texts of each input. The flags are
--   1  the row exists
--   2  late: a newer record may have been applied already, so look for its entries or its tombstone
--   4  no mark covers the record yet, so if it gives no entry, only a tombstone will remember its version
--   8  the row has no entries yet; only with 1, and never with 2
--
-- The arrays are read afresh by each part, which is cheaper than keeping their rows, and a part that no record of the
-- batch needs is never run.
create or replace function outdex.batch_statement(copy outdex.copies) returns text language sql stable as $outer$
    select format($$
with "outdex keys" as not materialized (%3$s),
"outdex outdated" as (
    select t.* from "outdex keys" b, lateral (select tableoid as leaf, ctid as place from %1$s t where %4$s offset 0) t
    where flags & 8::int8 = 0 and 8::int8 operator(pg_catalog.>) any ($3::int8[])
), "outdex removed" as (
    delete from %1$s where ctid = any (array(select place from "outdex outdated")) %6$s returning 1
), "outdex entries" as not materialized (
    %7$s
), "outdex added" as (
    insert into %1$s (%8$s, _source, _version) select %8$s, _source, _version from "outdex entries" %10$s
), "outdex buried" as (
    insert into outdex.tombstones select %2$s, source, %5$s, version from "outdex keys" b
    where flags & 4::int8 <> 0 and %9$s on conflict do nothing
), "outdex cleared" as (
    delete from outdex.parked where ctid = any (array(
        select t.ctid from "outdex keys" b, lateral (
            select ctid from outdex.parked t where copy = %2$s and t.source = b.source and digest = %5$s offset 0) t
        where exists (select from outdex.parked where copy = %2$s)))
)
select case when $3::int8[] operator(pg_catalog.&&) '{2, 3, 6, 7}' then (select pg_catalog.count(*) from "outdex keys")
            else pg_catalog.cardinality($3::int8[]) end,
       (select pg_catalog.count(*) from "outdex removed")$$,
        outdex.table_of(copy), copy.id, outdex.news_query(copy, jsonb_array_length(definition->'identity')),
        outdex.identity_match(definition), outdex.identity_digest(definition),
        -- Partitions share row addresses. "Is true" makes the test one hash lookup for each row.
        case when definition ? 'hash_partitions'
             then 'and ((tableoid, ctid::text) in (select leaf, place::text from "outdex outdated")) is true' end,
        outdex.entries_query(definition, format(
            'select source as _source, version as _version, %s from (%s) b where flags & 1::int8 <> 0 %s',
            (select string_agg(format('i%s::%s %s as %I', place, input->>'type', 'collate ' || (input->>'collation'),
                                      input->>'name'), ', ')
             from jsonb_array_elements(definition->'inputs') with ordinality i (input, place)),
            outdex.news_query(copy, jsonb_array_length(definition->'inputs')),
            -- The file's SQL must never see the nulls that stand in for a row that is gone.
            case when is_sparse then 'offset 0' end)),
        (select string_agg(quote_ident(c->>'name'), ', ') from jsonb_array_elements(definition->'columns') c),
        case when is_sparse then '(source, version) not in (select _source, _version from "outdex entries")'
             else $$flags & 1::int8 = 0 and $3::int8[] operator(pg_catalog.&&) '{4, 6}'$$ end,
        outdex.batch_order(copy))
    from (select copy.definition) d (definition),
         lateral (select definition->>'where' is not null or jsonb_array_length(definition->'stores') > 1
                         or jsonb_path_exists(definition, '$.compute[*] ? (@.is_set == true)')) s (is_sparse)
$outer$;

-- Gives a number that no entry's first identity column exceeds. Null unless that column is an integer.
create or replace function outdex.ceiling_query(copy outdex.copies) returns text language sql stable as $$
    select format('select coalesce(pg_catalog.max(%I), 0) from %s', name, outdex.table_of(copy))
    from outdex.identity_parts(copy.definition) where place = 1 and to_regtype(type) in ('int4'::regtype, 'int8'::regtype)
$$;

-- {generation, copies}: all that an indexer needs, live copies first. That is the order in which a swap locks them.
create or replace function outdex.indexer_state() returns json language sql stable as $$
    select json_build_object(
        'generation', (select generation from outdex.installation where part = 'store'),
        'copies', array(
            select json_build_object(
                'id', id, 'index', index, 'built', built, 'definition', definition, 'statement', outdex.batch_statement(c),
                'ceiling_query', outdex.ceiling_query(c),
                'feeds', (select json_object_agg(source, has_history) from outdex.feeds where copy = c.id and not retired),
                'troubled', exists (select from outdex.troubles where copy = c.id and stage = 'worker'),
                'lanes', array(select to_json(p) from outdex.progress p where copy = c.id))
            from outdex.copies c order by live desc, id))
$$;

-- The id is the same for the same row in every store and every copy.
create or replace function outdex.park(copy_id int, source_name text, row_identity jsonb, row_version bigint, state text,
                                       cause text, message_key bytea, message_value bytea, lane int, place bigint)
returns void language sql as $$
    insert into outdex.parked
    select copy_id, source_name, digest, ('x' || left(md5(concat_ws(':', index, source_name, digest)), 12))::bit(48)::bigint,
           row_identity - '_source', row_version, state, cause, message_key, message_value, lane, place
    from outdex.copies, lateral (
        select md5(case when row_identity is null then concat_ws(':', lane, place, md5(message_key), md5(message_value))
                        else array(select row_identity->>name
                                   from unnest(outdex.texts(definition->'identity')) name)::text end)::uuid) d (digest)
    where id = copy_id
    on conflict (copy, source, digest) do update
        set (version, sqlstate, error, key, value, kafka_offset, parked_at) = (excluded.version, excluded.sqlstate,
             excluded.error, excluded.key, excluded.value, excluded.kafka_offset, excluded.parked_at)
        where parked.version < excluded.version
$$;

-- A null message says that the trouble is over.
create or replace function outdex.note_trouble(copy_id int, at_stage text, cause text) returns void language sql as $$
    delete from outdex.troubles where copy = copy_id and stage = at_stage;
    insert into outdex.troubles select id, at_stage, cause from outdex.copies where id = copy_id and cause is not null
    on conflict do nothing;
$$;

-- Compares and swaps the progress of lanes, which fences a worker that has lost them. Returns the store's generation.
create or replace function outdex.save_progress(lanes jsonb, durable boolean) returns bigint language plpgsql as $$
declare
    given outdex.progress;
begin
    for given in select * from jsonb_populate_recordset(null::outdex.progress, lanes) loop
        update outdex.progress
        set serial = serial + 1, next_offset = given.next_offset, read_at = given.read_at, marks = given.marks,
            saved_at = now()
        where copy = given.copy and lane = given.lane and serial = given.serial;
        if not found then
            raise exception 'the index''s progress was moved by another process' using errcode = 'OD003';
        end if;
    end loop;
    if not durable then
        set local synchronous_commit = off;
    end if;
    return (select generation from outdex.installation where part = 'store');
end $$;
