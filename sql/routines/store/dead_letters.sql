-- Parks the records that a build cannot apply, as dead letters. Touches outdex.dead_letter_records and
-- outdex.parked_keys.

-- Null if the bytes are not UTF-8, or have a character that this database's encoding lacks.
create or replace function outdex.text_if_storable(utf8 bytea) returns text language plpgsql immutable as $$
begin
    return convert_from(utf8, 'UTF8');
exception when data_exception then
    return null;
end $$;

-- Each array has one element for each record, and all records are for one build. The source is empty if the record
-- names no row. The lane and the place are the Kafka partition and offset, or -1 with no broker. A row has at most one
-- dead letter in a build, and its id is the same in every store and every build.
--
-- Two kinds of row can never have entries, and so a delete for them only removes their dead letter:
--   - This database's encoding lacks a character of the identity. The dead letter then has no `identity`, and is
--     found by the bytes of its key.
--   - The identity is no value of its type. The purge of a topic sends such deletes after that type has changed.
create or replace function outdex.park_all(build_ids bigint[], sources text[], versions bigint[], states text[],
                                           causes bytea[], keys bytea[], message_values bytea[], lanes bigint[],
                                           places bigint[]) returns void language sql as $$
    with letter as materialized (
        select distinct on (source, digest) l.*, c.index, identity, digest,
               source <> '' and value is null
               and (identity is null or state in ('22P02', '22003', '22007', '22008')) as is_cleared
        from unnest(build_ids, sources, versions, states, causes, keys, message_values, lanes, places)
             l (build, source, version, state, cause, key, value, lane, place)
        join outdex.builds c on c.id = l.build,
        lateral (select case when source <> '' then outdex.text_if_storable(key)::jsonb end offset 0) i (identity),
        lateral (select md5(case
            when source = '' then concat_ws(':', nullif(lane, -1), nullif(place, -1), md5(key), md5(value))
            when identity is null then md5(key)
            else array(select identity->>name from jsonb_array_elements_text(definition->'identity') name)::text
        end)::uuid) d (digest)
        order by source, digest, version desc
    ), cleared as (
        delete from outdex.dead_letter_records p using letter l
        where is_cleared and (p.build, p.source, p.digest) = (l.build, l.source, l.digest) and p.version < l.version
    ), freed as (
        delete from outdex.parked_keys p using letter l
        where is_cleared and (p.build, p.source, p.digest) = (l.build, l.source, l.digest) and p.version < l.version
    ), parked as (
        insert into outdex.dead_letter_records as stored (build, source, digest, id, identity, version, sqlstate, error,
                                                          key, value, kafka_partition, kafka_offset)
        select build, source, digest, ('x' || left(md5(concat_ws(':', index, source, digest)), 12))::bit(48)::bigint,
               identity - '_source', version, state, coalesce(outdex.text_if_storable(cause), encode(cause, 'escape')),
               key, value, nullif(lane, -1), nullif(place, -1)
        from letter where not is_cleared
        on conflict (build, source, digest) do update
            set (version, sqlstate, error, key, value, kafka_offset, parked_at) = (excluded.version, excluded.sqlstate,
                 excluded.error, excluded.key, excluded.value, excluded.kafka_offset, excluded.parked_at)
            where stored.version < excluded.version
        returning stored, source <> '' and value is not null as is_row
    )
    select outdex.hold_parked_keys(c, array(select stored from parked where is_row))
    from outdex.builds c where id = build_ids[1] and outdex.is_unique(definition)
$$;

-- A page of an index's dead letters, as a JSON list. They are in the order of their "places", and a place is {source,
-- digest}. The filter is {ids?, source?, sqlstate?, with_record?, after?, from?, through?}, of which the last three are
-- places. An observer gets no identity, error or record.
create or replace function outdex.dead_letter_page(index_name text, size int, filter jsonb) returns json
language plpgsql stable security definer set search_path = pg_catalog, pg_temp
set plan_cache_mode = force_custom_plan as $$
declare
    is_hidden boolean := outdex.is_observer();
begin
    if is_hidden and filter ? 'with_record' then
        raise exception 'a dead letter''s record holds a row, which this role may not see'
            using errcode = 'insufficient_privilege', hint = 'Connect as the role that runs the daemon';
    end if;
    return (
        select coalesce(json_agg(json_build_object(
            'fields', json_build_object(
                'id', id, 'index', index_name, 'source', nullif(source, ''),
                'identity', case when not is_hidden then identity end, 'error', left(message, 2000),
                'sqlstate', page.sqlstate, 'parked_at', to_char(parked_at, 'YYYY-MM-DD"T"HH24:MI:SS"Z"'),
                'version', nullif(version, 0)::text, 'kafka_partition', kafka_partition, 'kafka_offset', kafka_offset,
                'export', export),
            'place', json_build_object('source', source, 'digest', digest),
            -- The message, less the values and sizes that differ from row to row.
            'cause', regexp_replace(regexp_replace(left(message, 300), ': ".*', ': "..."'),
                                    '\m\d+\M|(?<=_part_)\d+', 'N', 'g'),
            'is_hidden', is_hidden,
            'key', case when filter ? 'with_record' then encode(key, 'hex') end,
            'value', case when filter ? 'with_record' then encode(value, 'hex') end) order by source, digest), '[]')
        from (select * from outdex.all_dead_letters l
              where index = index_name
                and (not filter ? 'after'
                     or (source, digest) > (filter#>>'{after,source}', (filter#>>'{after,digest}')::uuid))
                and (not filter ? 'from'
                     or (source, digest) >= (filter#>>'{from,source}', (filter#>>'{from,digest}')::uuid))
                and (not filter ? 'through'
                     or (source, digest) <= (filter#>>'{through,source}', (filter#>>'{through,digest}')::uuid))
                and (not filter ? 'ids' or id in (select jsonb_array_elements_text(filter->'ids')::bigint))
                and (not filter ? 'source' or source = filter->>'source')
                and (not filter ? 'sqlstate' or starts_with(l.sqlstate, filter->>'sqlstate'))
              order by source, digest limit size) page,
             lateral (select case when is_hidden then outdex.unless_observer(error) else error end) m (message));
end $$;
