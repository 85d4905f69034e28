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
