-- Declaring exports, and finding what has changed for them. These routines run in each of an index's stores. Touches
-- outdex.exports and outdex.export_notes.
--
-- A batch leaves a "note" for each row whose entries it changed. The exporter reads the notes with those rows' present
-- entries, and hands them to entities.sql in the index's first store. A note with no identity stands for all rows, and
-- starts a "pass" over all entries.

-- Names this cluster and database. A copy of the store has another origin, and so leaves the original's table alone.
create or replace function outdex.origin() returns text language sql as $$
    select concat_ws(' ', outdex.cluster_id(), oid) from pg_database where datname = current_database()
$$;

-- For `apply`. Returns:
--
--   mistakes  why the index's entries cannot be given keys
--   is_open   whether that table is known to be this export's already
--   owner     the mark for a new export's entities. It differs from that of another installation's index of this name
create or replace function outdex.plan_export(definition jsonb, target_name text, table_name text, line int)
returns jsonb language sql as $$
    with mistake (cause, remedy) as (
        select format('the key column "%s" has type %s, which has no form that keeps its order in an export',
                      name, type),
               'Under `compute`, turn it into a text, a number, a time or a uuid, and use that in the key'
        from outdex.key_columns(definition) where place > 1 and outdex.sortable_form(type) is null
        union all
        select format('the key column "%s" has no fixed scale, so 1.0 and 1.00 would be in two stores and share one '
                      'entity', name),
               'Under `compute`, give it one, or use trim_scale() and cast it to text'
        from outdex.key_columns(definition)
        where place = 1 and type = 'numeric' and jsonb_array_length(definition->'stores') > 1
        union all
        select format('the column "%s" gives a row several entries, and is not in the key, so they would share one '
                      'entity', name),
               'Add it to `key`'
        from outdex.computed_columns(definition)
        where is_set and name not in (select name from outdex.key_columns(definition))
    )
    select jsonb_build_object(
        'owner', concat(definition->>'name', '@', left(md5(outdex.origin()), 8)),
        'is_open', exists (select from outdex.exports
                           where (index, target, name) = (definition->>'name', target_name, table_name) and is_open),
        'mistakes', array(select jsonb_build_object('line', line, 'cause', cause, 'remedy', remedy) from mistake))
$$;

-- Whatever changes entries outside a batch must call this. The exporter then makes a pass, and sends what differs.
create or replace function outdex.note_all_entries(build_id int) returns void language sql security definer
set search_path = pg_catalog, pg_temp as $$
    insert into outdex.export_notes (export)
    select e.id from outdex.builds c join outdex.exports e using (index) where c.id = build_id and live
$$;

-- Changes whenever this store may have gone back in time, as in a restore or a failover. The service keeps what the
-- store has then forgotten, so the exporter scans the table.
create or replace function outdex.incarnation() returns text language sql stable as $$
    select concat_ws(' ', outdex.microseconds(pg_postmaster_start_time()), oid, 'outdex.exports'::regclass::oid)
    from pg_database where datname = current_database()
$$;

-- SQL for an array of the texts of the identity of the entry `t`, without its brackets.
create or replace function outdex.identity_texts(definition jsonb) returns text language sql stable as $$
    select string_agg(format('(%s) collate "C"', outdex.as_text(format('t.%I', name), to_regtype(type))), ', '
                      order by place)
    from outdex.identity_parts(definition)
$$;

-- The part of a batch's statement that leaves the notes. Gives no row if the index has no export. A next build leaves
-- no notes either, since its swap notes all entries.
create or replace function outdex.noting_statement(build outdex.builds) returns setof text language sql stable as $$
    select format('insert into outdex.export_notes (export, build, source, identity) select %1$s, %2$s, * from '
                  '(select %3$s from "outdex went" t union select %3$s from "outdex came" t) changed', e.id, build.id,
                  format('t._source collate "C", array[%s]::text[]', outdex.identity_texts(build.definition)))
    from outdex.exports e where e.index = build.index and build.live
$$;

-- Makes the workers ask for their statements again, after an export has come or gone. Moving the serials on fails any
-- batch that still uses the old statement.
create or replace function outdex.renew_followers(index_name text) returns void language sql as $$
    update outdex.progress set serial = serial + 1
    where build in (select id from outdex.builds where index = index_name and live);
    select outdex.bump_generation('store');
$$;

-- Returns the name of the export's table in an array, which is empty if the index had no export. export/removal.c must
-- have deleted the entities in the service first.
create or replace function outdex.forget_export(index_name text) returns text[] language sql as $$
    select outdex.forget_lease('@EXPORT_LEASE@' || id) from outdex.exports where index = index_name;
    with dropped as (delete from outdex.exports where index = index_name returning id, name),
    notes as (delete from outdex.export_notes where export in (select id from dropped)),
    entities as (delete from outdex.entities where export in (select id from dropped))
    select array(select name from dropped)
$$;

-- Makes the export match the file. `wanted` is {to, table, owner, stores}, and has no `to` if there is to be no export.
-- Returns {change}, or null if nothing had to change.
create or replace function outdex.define_export(index_name text, wanted jsonb) returns jsonb language plpgsql as $$
declare
    known outdex.exports := (select e from outdex.exports e where index = index_name);
    new_stores text[] := outdex.texts(wanted->'stores');
    is_same_table boolean := (known.target, known.name) is not distinct from (wanted->>'to', wanted->>'table');
begin
    if is_same_table and (known.id is null or known.stores = new_stores) then
        return null;
    end if;
    if not is_same_table or known.stores[1] <> new_stores[1] then
        perform outdex.forget_export(index_name);
    end if;
    if wanted ? 'to' then
        insert into outdex.exports (index, target, name, owner, stores, incarnation)
        values (index_name, wanted->>'to', wanted->>'table', wanted->>'owner', new_stores, outdex.incarnation())
        on conflict (index) do update set stores = excluded.stores, pass_place = null;
        perform outdex.note_all_entries(id) from outdex.builds where index = index_name;
    end if;
    perform outdex.renew_followers(index_name);
    return jsonb_build_object('change', case
        when not wanted ? 'to' then 'stop exporting'
        when is_same_table then 'move the export of'
        else format('export to table %s in %s the', wanted->>'table', wanted->>'to') end);
end $$;

-- For an operator: says that this store has replaced the store that wrote the export.
create or replace function outdex.claim_export(index text) returns void language sql as $$
    update outdex.exports e set origin = outdex.origin() where e.index = (outdex.live_build(claim_export.index)).index
$$;

-- For an operator: says that the present table is to be left as it is when the export ends or moves.
create or replace function outdex.abandon_export(index text) returns void language sql as $$
    update outdex.exports e set abandoned = address where e.index = (outdex.live_build(abandon_export.index)).index
$$;

-- Keeps the notes from growing without bound while no exporter reads them. Once there are a million, they are replaced
-- by one note that stands for all rows. Its number is negative, so it comes before every note that somebody waits for.
create or replace function outdex.trim_notes() returns void language sql security definer
set search_path = pg_catalog, pg_temp set enable_seqscan = off as $$
    with trimmed as (
        delete from outdex.export_notes where export = any (array(
            select id from outdex.exports where case
                when (select noted_at from outdex.export_notes where export = id order by number limit 1)
                     < now() - interval '1 min'
                then exists (select from outdex.export_notes where export = id offset 1000000) end))
        returning *)
    insert into outdex.export_notes (export, number, source, noted_at) overriding system value
    select export, -max(number), max(source) filter (where identity is null), min(noted_at) from trimmed group by export
$$;

-- SQL for the entry `t` as an entity: {partition_key, row_key, row_digest, body}.
create or replace function outdex.entity_of(definition jsonb) returns text language sql stable as $$
    select format(
        '(select jsonb_build_object(''partition_key'', k.partition_key, ''row_key'', k.row_key, '
        '''row_digest'', md5(array[t._source, %s]::text), '
        '''body'', jsonb_strip_nulls(jsonb_object(%L::text[], array[%s, t._source]))) '
        'from outdex.storable_keys(%s, %s) k)',
        outdex.identity_texts(definition),
        array_agg(c.name order by c.place) || '_source'::text,
        string_agg(format('(%s) collate "C"', outdex.as_text(format('t.%I', c.name), to_regtype(c.type))), ', '
                   order by c.place),
        (select outdex.partition_key_of(format('t.%I', name), type) from outdex.key_columns(definition)
         where place = 1),
        outdex.row_key_of(definition))
    from outdex.columns_of(definition) c
$$;

-- Returns the live build, and keeps it from being swapped until the transaction ends.
create or replace function outdex.hold_live_build(index_name text) returns outdex.builds language plpgsql as $$
begin
    execute format('lock table %s in access share mode', outdex.table_of(outdex.live_build(index_name)));
    return outdex.live_build(index_name);  -- A swap may have ended while we waited for the lock.
end $$;

-- A query for the oldest $2 notes of the export $1, each with its row's digest and present entities. A note that an
-- earlier build left has neither, since the swap has noted all entries.
create or replace function outdex.notes_query(build outdex.builds) returns text language sql stable as $outer$
    select format($$
        select number, noted_at, source, identity is null as is_everything,
               case when build = %1$s then md5((source || identity)::text) end as digest,
               case when build = %1$s then array(
                   select %2$s from (select source, %3$s offset 0) b,
                                    lateral (select * from %4$s t where %5$s offset 0) t) end as entities
        from (select * from outdex.export_notes where export = $1 order by number limit $2) n$$,
        build.id, outdex.entity_of(build.definition), string_agg(format('identity[%1$s] as i%1$s', place), ', '),
        outdex.table_of(build), outdex.identity_match(build.definition))
    from outdex.identity_parts(build.definition)
$outer$;

-- Reads a page of the oldest notes. `numbers` is for outdex.forget_notes(), and `news` for outdex.take_news():
--
--   rows             the digests of the rows that were noted
--   entities         all the entities that those rows have now
--   since            the time of the oldest note
--   has_everything   a note stands for all rows
--   may_be_restored  this store has restarted; see outdex.incarnation()
create or replace function outdex.read_notes(index_name text, out numbers bigint[], out news jsonb,
                                             out has_more boolean)
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off as $$
declare
    most constant int := 2000;
    export_id int := (select id from outdex.exports where index = index_name);
    note record;
    rows text[] := '{}';
    entities jsonb[] := '{}';
    bytes bigint := 0;
    since timestamptz;
    has_everything boolean := false;
    may_be_restored boolean := false;
begin
    with restarted as (update outdex.exports set incarnation = outdex.incarnation()
                       where id = export_id and incarnation <> outdex.incarnation() returning id)
    insert into outdex.export_notes (export, source) select id, 'restart' from restarted;
    if not exists (select from outdex.export_notes where export = export_id) then
        return;
    end if;
    for note in execute outdex.notes_query(outdex.hold_live_build(index_name)) using export_id, most loop
        numbers := numbers || note.number;
        since := least(since, note.noted_at);
        has_everything := has_everything or note.is_everything;
        may_be_restored := may_be_restored or note.is_everything and note.source is not null;
        rows := rows || note.digest;
        for place in 1..coalesce(cardinality(note.entities), 0) loop
            entities := entities || note.entities[place];
        end loop;
        bytes := bytes + coalesce(pg_column_size(note.entities), 0);
        exit when bytes > @EXPORT_PAGE_BYTES@;
    end loop;
    has_more := bytes > @EXPORT_PAGE_BYTES@ or cardinality(numbers) = most;
    news := jsonb_build_object('rows', rows, 'entities', entities, 'since', since, 'has_everything', has_everything,
                               'may_be_restored', may_be_restored);
end $$;

create or replace function outdex.forget_notes(index_name text, numbers bigint[]) returns void language sql
security definer set search_path = pg_catalog, pg_temp as $$
    delete from outdex.export_notes
    where export = (select id from outdex.exports where index = index_name) and number = any (numbers)
$$;

-- Reads the next page of a pass, in the physical order of the table. `news` is {entities}. `place` is {files, leaf,
-- after}, and comes back null at the end. An entry moves only if it changes, which leaves a note, or if the table is
-- rewritten. `files` shows a rewrite, and the pass through this store then starts again.
create or replace function outdex.read_entries(index_name text, inout place jsonb, out news jsonb) language plpgsql
security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off as $$
declare
    pages constant int := 16;
    serving outdex.builds;
    leaves oid[];
    files text;
    entry record;
    entities jsonb[] := '{}';
    bytes bigint := 0;
    stop bigint;
begin
    if not exists (select from outdex.exports where index = index_name) then
        raise exception 'a store of the index has no such export yet' using errcode = 'lock_not_available';
    end if;
    serving := outdex.hold_live_build(index_name);
    leaves := array(select member from outdex.family_of(outdex.table_of(serving)::regclass) member
                    join pg_class c on c.oid = member where relkind = 'r' order by 1);
    files := (select md5(string_agg(pg_relation_filenode(id)::text, ' ')) from unnest(leaves) id);
    if place->>'files' is distinct from files then
        place := jsonb_build_object('files', files, 'leaf', 1, 'after', '(0,0)');
    end if;
    stop := ((place->>'after')::point)[0]::bigint + pages;
    for entry in execute format(
        'select "outdex place", %s as entity '
        'from (select ctid as "outdex place", * from %s where ctid > $1 and ctid < $2 order by 1 offset 0) t',
        outdex.entity_of(serving.definition), leaves[(place->'leaf')::int]::regclass)
        using (place->>'after')::tid, format('(%s,0)', stop)::tid
    loop
        entities := entities || entry.entity;
        bytes := bytes + pg_column_size(entry.entity);
        exit when bytes > @EXPORT_PAGE_BYTES@;
    end loop;
    news := jsonb_build_object('entities', entities);
    if bytes > @EXPORT_PAGE_BYTES@ then
        place := place || jsonb_build_object('after', entry."outdex place"::text);
    elsif stop * current_setting('block_size')::int < pg_relation_size(leaves[(place->'leaf')::int]) then
        place := place || jsonb_build_object('after', format('(%s,0)', stop));
    else
        place := case when (place->'leaf')::int < cardinality(leaves)
                      then place || jsonb_build_object('leaf', (place->'leaf')::int + 1, 'after', '(0,0)') end;
    end if;
end $$;

-- The state of an export in this store, for `status` and `wait`; see common/pg/await_exports.c. Null if the index has
-- no export.
create or replace function outdex.export_state(index_name text) returns json language sql stable security definer
set search_path = pg_catalog, pg_temp set enable_seqscan = off as $$
    select json_build_object(
        'to', target, 'table', name, 'stores', stores, 'error', e.error, 'serial', serial, 'unsent', unsent,
        'total', total,
        'is_built', is_built, 'is_open', is_open, 'is_recovering', scan_kind = 'recover', 'first_pass', pass_due,
        'is_restarted', incarnation <> outdex.incarnation(),
        'scan', scan, 'findings', case when not outdex.is_observer() then last_findings end,
        'idle_seconds', extract(epoch from now() - greatest(
                outdex.lease_renewed_at('@EXPORT_LEASE@' || e.id),
                now() - interval '1 day'))::float8,
        'first_note', note.number, 'last_note', (select max(number) from outdex.export_notes where export = e.id),
        'first_due', entity.due,
        'dead_letters', (select count(*) from outdex.entities where export = e.id and parked_at is not null),
        'lag_seconds', greatest(extract(epoch from now() - least(note.noted_at, entity.due_since, pass_since)),
                                0)::float8)
    from outdex.exports e
    left join lateral (select * from outdex.export_notes where export = e.id order by number limit 1) note on true
    left join lateral (select * from outdex.entities where export = e.id and due is not null
                       order by due limit 1) entity on true
    where index = index_name
$$;
