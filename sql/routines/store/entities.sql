-- The table outdex.entities, in an exported index's first store, records what each entity should be and how far it has
-- been sent. These routines change it, and outdex.exports.
--
-- An entity goes through these steps:
--
--   1. outdex.take_news() sees that its entry has changed, and makes it "due".
--   2. outdex.claim_entities() "claims" it, before the exporter sends it.
--   3. outdex.settle_entities() records the service's answer.
--
-- If no answer came, the write may still land later, on top of a newer write. Such an entity is "in doubt", and is
-- written again from time to time until that can no longer happen.
--
-- `held` is always the epoch of the exporter's lease.

-- Every change to an export's entities begins here. It fails if the exporter has lost its lease, and it locks the
-- export's row, so that changes happen one at a time. A command that is no exporter passes a null `held`.
create or replace function outdex.hold_export(export_id int, held bigint) returns outdex.exports language plpgsql as $$
declare
    export outdex.exports;
begin
    if held is not null then
        perform outdex.renew_lease('@EXPORT_LEASE@' || export_id, held);
    end if;
    update outdex.exports set serial = serial + 1 where id = export_id returning * into export;
    if not found then
        raise exception 'the export has been dropped' using errcode = '@SQLSTATE_FENCED@';
    end if;
    return export;
end $$;

-- Records the table's new address. The table there is scanned before anything is sent.
create or replace function outdex.move_export(export_id int, held bigint, place text) returns void language sql
security definer set search_path = pg_catalog, pg_temp as $$
    select outdex.begin_scan(export_id, held, 'open');
    update outdex.exports set address = place, origin = outdex.origin(), abandoned = null where id = export_id;
$$;

-- Whether the table at the recorded address may hold entities that only this store will ever delete.
create or replace function outdex.is_bound_to_address(ours outdex.exports) returns boolean language sql as $$
    select ours.address is distinct from ours.abandoned and ours.origin = outdex.origin()
       and exists (select from outdex.entities
                    where export = ours.id and (may_exist or is_claimed or doubted_since is not null))
$$;

-- What the exporter has to do next; see `struct export_state` in export/held_export.h.
create or replace function outdex.export_work(ours outdex.exports, former_address text) returns json
language plpgsql stable as $$
begin
    return json_build_object(
        'may_work', true, 'stores', ours.stores, 'types', ours.types, 'has_error', ours.error is not null,
        'former_address', former_address, 'is_open', ours.is_open and former_address is null,
        'has_pass', ours.pass_place is not null, 'is_audits_pass', ours.pass_due is null,
        'pass_store', ours.pass_place->>'store', 'pass_place', nullif(ours.pass_place->'place', 'null')::text,
        -- The first scan waits for the first pass, or it would take every entity for an extra. It also waits for a
        -- redefinition to end, since only the newest definition has been checked by `apply`.
        'scan_kind', case when former_address is not null then null
                          when ours.is_open or ours.is_built then ours.scan_kind
                          when ours.has_passed and (select count(distinct definition) = 1 from outdex.builds
                                                    where index = ours.index) then ours.scan_kind end,
        'scan', ours.scan, 'scan_cursor', ours.scan_cursor, 'needs_count', ours.unsent > 0 or not ours.is_built,
        'has_due', exists (select from outdex.entities where export = ours.id and due is not null)
                   or exists (select from outdex.entities where export = ours.id and rewrite_at <= now()));
end $$;

-- The exporter calls this before each step. It starts the audit's scan when that is due, and returns
-- outdex.export_work(). It returns null if the export is gone, and {} if this process may not work on it.
--
-- `place` is the table's address in the exporter's file. If the entities are at another address, the answer has
-- `former_address` and nothing to send, until the exporter has called outdex.move_export().
create or replace function outdex.tend_export(export_id int, held bigint, place text, audit interval)
returns json language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off as $$
declare
    export outdex.exports;
    here text;
    former_address text;
    copy_error constant text := E'its store is a copy of the one that wrote that table, or has been moved.\n'
        'Give a copy another table; after a move, run select outdex.claim_export(INDEX) in the store';
begin
    select * into export from outdex.exports where id = export_id;
    if not found then
        perform outdex.forget_lease('@EXPORT_LEASE@' || export_id);
        return null;
    elsif not exists (select from outdex.leases where name = '@EXPORT_LEASE@' || export_id and epoch = held) then
        return '{}';
    end if;

    -- The origin is slow to read, so that is done only when it may have changed.
    if export.address is distinct from place or export.incarnation <> outdex.incarnation()
       or export.error is not null then
        here := outdex.origin();
    end if;
    if export.address is distinct from place and place is not null then
        former_address := case when outdex.is_bound_to_address(export) then export.address end;
        perform outdex.move_export(export_id, held, place) where former_address is null;
    elsif export.origin <> here then
        update outdex.exports set error = copy_error where id = export_id and error is distinct from copy_error;
        return '{}';
    elsif export.scan_kind is null and now() not between export.audited_at and export.audited_at + audit * 0.8 then
        perform outdex.begin_scan(export_id, held, 'audit');
    end if;
    return (select outdex.export_work(e, former_address) from outdex.exports e where id = export_id);
end $$;

create or replace function outdex.note_export_error(export_id int, held bigint, cause text) returns void language sql
security definer set search_path = pg_catalog, pg_temp as $$
    select outdex.check_lease('@EXPORT_LEASE@' || export_id, held);
    update outdex.exports set error = cause where id = export_id
$$;

-- Starts a pass over all entries. `since` is the time of the change that needs it. It is null for the audit's pass,
-- which nobody waits for.
--
-- If a pass that somebody waits for is under way, it runs to its end and another follows. Starting again instead would
-- never end while the cause keeps coming, as during a long sweep.
create or replace function outdex.begin_pass(export_id int, since timestamptz) returns void language plpgsql as $$
declare
    ours outdex.exports := (select e from outdex.exports e where id = export_id);
    live_types jsonb := (select jsonb_object_agg(name, outdex.cast_type(to_regtype(type)))
                         from outdex.columns_of((outdex.live_build(ours.index)).definition));
    retyped text[] := array(select key from jsonb_each(live_types) where value is distinct from ours.types->key);
    due_now bigint := case when since is not null then ours.serial end;
begin
    -- A column's type decides how its text is sent, so a new type makes entities due whose text is the same.
    update outdex.entities set due = ours.serial, due_since = coalesce(due_since, now())
    where retyped <> '{}' and export = export_id and body ?| retyped and due is null;
    if ours.pass_place is not null and ours.pass_due is not null then
        update outdex.exports
        set types = live_types, again_due = coalesce(again_due, due_now), again_since = coalesce(again_since, since)
        where id = export_id;
    else
        update outdex.exports
        set types = live_types, pass = serial, pass_place = jsonb_build_object('store', stores[1]),
            pass_due = coalesce(pass_due, due_now), pass_since = coalesce(pass_since, since)
        where id = export_id;
    end if;
end $$;

-- The entities in the rows `places` have lost their entries. Those that the service may have become due as deletes. The
-- others are forgotten at once, so that a long outage takes no more room than a short one.
create or replace function outdex.retire_entities(ours outdex.exports, places tid[], since timestamptz) returns void
language sql as $$
    -- The samples that `verify` showed have keys, and a key is data of the row too.
    update outdex.exports set last_findings = last_findings || '{"samples": []}'
    where id = ours.id and ours.last_findings->'samples' <> '[]' and exists (
        select from outdex.entities where ctid = any (places) and last_findings->'samples' @> jsonb_build_array(
            jsonb_build_object('partition_key', partition_key, 'row_key', row_key)));
    delete from outdex.entities
    where ctid = any (places) and not (may_exist or is_claimed or doubted_since is not null);
    update outdex.entities
    set body = null, error = null, parked_at = null, due = coalesce(due, ours.serial),
        due_since = coalesce(due_since, since, now())
    where ctid = any (places);
$$;

-- Records what outdex.read_notes() or outdex.read_entries() gave in one store, and makes due the entities that differ.
-- An entity belongs to the store that last had its entry. So when an entry has moved to another store, the news that it
-- has left the first store does not delete the entity.
create or replace function outdex.take_news(export_id int, held bigint, from_store text, news jsonb) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off as $$
declare
    ours outdex.exports := outdex.hold_export(export_id, held);
    since timestamptz := coalesce((news->>'since')::timestamptz, now());
begin
    perform outdex.retire_entities(ours, array(
        select n.ctid from (select distinct unnest(outdex.texts(news->'rows'))::uuid) r (digest), lateral (
            select ctid, * from outdex.entities where export = export_id and row_digest = digest offset 0) n
        where store = from_store and body is not null and (partition_key, row_key) not in (
            select * from jsonb_to_recordset(news->'entities') f (partition_key text, row_key text))), since);
    insert into outdex.entities as n (export, partition_key, row_key, store, row_digest, body, pass, due, due_since)
    select distinct on (partition_key, row_key) export_id, partition_key, row_key, from_store,
    row_digest, body, ours.pass,
           ours.serial, since
    from jsonb_to_recordset(news->'entities')
         f (partition_key text collate "C", row_key text collate "C", row_digest uuid, body jsonb)
    on conflict (export, partition_key, row_key) do update
        set (store, row_digest, pass, body) = (excluded.store, excluded.row_digest, excluded.pass, excluded.body),
            (due, due_since, error, parked_at) = (
                select n.due, n.due_since, n.error, n.parked_at where n.body = excluded.body union all
                select coalesce(n.due, excluded.due), coalesce(n.due_since, excluded.due_since), null, null
                where n.body is distinct from excluded.body)
        where (n.store, n.pass, n.body) is distinct from (excluded.store, excluded.pass, excluded.body);
    perform outdex.begin_pass(export_id, since) where news->'has_everything' = 'true';
    perform outdex.begin_scan(export_id, held, case when ours.is_open then 'recover' else 'open' end)
    where news->'may_be_restored' = 'true';
end $$;

-- Records one page of a pass. A null `place` moves on to the next store. After the last store, the pass has no store,
-- and waits for outdex.end_pass().
create or replace function outdex.advance_pass(export_id int, held bigint, from_store text, news jsonb, place jsonb)
returns void language sql security definer set search_path = pg_catalog, pg_temp as $$
    select outdex.take_news(export_id, held, from_store, news);
    update outdex.exports set pass_place = jsonb_build_object(
        'store', case when place is null then stores[array_position(stores, from_store) + 1] else from_store end,
        'place', place)
    where id = export_id and pass_place is not null;
$$;

-- Retires the entities that the pass has not met. An entry may have moved to a page that the pass had read already.
-- That leaves a note, so the caller must have read all notes since the pass's last page.
create or replace function outdex.end_pass(export_id int, held bigint) returns void language plpgsql security definer
set search_path = pg_catalog, pg_temp as $$
declare
    ours outdex.exports := outdex.hold_export(export_id, held);
begin
    if ours.pass_place is null or ours.pass_place->>'store' is not null then
        return;
    end if;
    perform outdex.retire_entities(ours, array(
        select ctid from outdex.entities where export = export_id and pass < ours.pass and body is not null),
        ours.pass_since);
    update outdex.exports set has_passed = true, pass_place = null, (pass_due, pass_since) = (again_due, again_since),
                              again_due = null, again_since = null
    where id = export_id;
    perform outdex.begin_pass(export_id, ours.again_since) where ours.again_due is not null;
end $$;

-- Makes due the entities in doubt whose next write is planned for no later than `until`.
create or replace function outdex.rewrite_doubted(ours outdex.exports, until timestamptz) returns void
language sql as $$
    update outdex.entities
    set due = coalesce(due, ours.serial), due_since = coalesce(due_since, now()), rewrite_at = null
    where export = ours.id and rewrite_at <= until
$$;

-- Claims the next entities to send, in the order of their keys, and returns [{partition_key, row_key, body}]. An entity
-- with no body is to be deleted; a dead letter has none either. If an entity is still claimed from before, that write
-- was never answered, and so the entity is in doubt from now on.
create or replace function outdex.claim_entities(export_id int, held bigint, after_partition text, after_row text,
                                                 most int)
returns json language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off
set enable_sort = off as $$
declare
    entity record;
    places tid[] := '{}';
    claimed json[] := '{}';
    bytes bigint := 0;
begin
    perform outdex.rewrite_doubted(outdex.hold_export(export_id, held), now());
    for entity in
        select ctid as place, partition_key, row_key, case when error is null then body end as body
        from outdex.entities
        where export = export_id and due is not null
          and (partition_key, row_key) >= (coalesce(after_partition, ''), coalesce(after_row, ''))
          and (partition_key, row_key) is distinct from (after_partition, after_row)
        order by export, partition_key, row_key limit most
    loop
        places := places || entity.place;
        claimed := claimed || json_build_object('partition_key', entity.partition_key, 'row_key', entity.row_key,
                                                'body', entity.body);
        bytes := bytes + octet_length(claimed[cardinality(claimed)]::text);
        exit when bytes > @EXPORT_PAGE_BYTES@;
    end loop;
    update outdex.entities
    set is_claimed = true, may_exist = may_exist or is_claimed,
        doubted_since = case when is_claimed then now() else doubted_since end
    where ctid = any (places);
    return to_json(claimed);
end $$;

-- The exporter is about to write a reservation (see export/ownership.h). This records it as an entity that is due to be
-- deleted. It counts as being as old as the oldest due change, so that whoever waits for that change also waits for the
-- delete.
create or replace function outdex.note_reservation(export_id int, held bigint, partition text, "row" text) returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
    insert into outdex.entities as n (export, partition_key, row_key, due, due_since, may_exist)
    select export_id, partition, "row", least(serial, (select min(due) from outdex.entities where export = export_id)),
           now(), true
    from outdex.hold_export(export_id, held)
    on conflict (export, partition_key, row_key) do update
        set due = excluded.due, due_since = coalesce(n.due_since, now()), may_exist = true
$$;

-- Callers use this in place of a join on the keys. While the statistics still say that the table is empty, such a join
-- would read all of an export's entities for each page.
create or replace function outdex.find_entity(export_id int, partition text, "row" text) returns tid
language sql stable as $$
    select ctid from outdex.entities where (export, partition_key, row_key) = (export_id, partition, "row")
$$;

-- Records the outcomes of writes: [{partition_key, row_key, outcome, cause}]. An outcome is `written`, `deleted`,
-- `refused`, `unsent` or `unknown`.
--
-- An entity in doubt is written again after pauses that double, for 16 minutes. That is longer than the service accepts
-- a signed request.
--
-- An exporter that has lost its lease may have overwritten its successor's writes. Its outcomes only make those
-- entities due and put them in doubt, and the result is false.
create or replace function outdex.settle_entities(export_id int, held bigint, outcomes jsonb) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off
set enable_hashjoin = off set enable_mergejoin = off set lock_timeout = '10s' as $$
declare
    has_lease boolean := outdex.try_renew_lease('@EXPORT_LEASE@' || export_id, held);
    ours outdex.exports := outdex.hold_export(export_id, null);
    places tid[];
begin
    if not has_lease then
        insert into outdex.entities as n (export, partition_key, row_key, due, due_since, may_exist, doubted_since)
        select export_id, partition_key, row_key, ours.serial, now(), true, now()
        from jsonb_to_recordset(outcomes) o (partition_key text, row_key text, outcome text) where outcome <> 'unsent'
        on conflict (export, partition_key, row_key) do update
            set due = coalesce(n.due, excluded.due), due_since = coalesce(n.due_since, now()),
                may_exist = true, doubted_since = now();
        return false;
    end if;
    with settled as (
        update outdex.entities n
        set (is_claimed, may_exist, seen, due, due_since, error, parked_at, doubted_since, rewrite_at) = (
            select outcome = 'unknown',
                   case outcome when 'written' then true when 'deleted' then false else may_exist end,
                   case when is_done then ours.serial else seen end,
                   case when not is_done then due end, case when not is_done then due_since end,
                   coalesce(cause, error), case when cause is null then parked_at else now() end,
                   case when not is_done or is_in_doubt then doubted_since end,
                   case when is_done and is_in_doubt then now() + greatest(now() - doubted_since, '1 s') end
            from (select case outcome when 'written' then true
                                      when 'deleted' then body is null or error is not null
                                      when 'refused' then not may_exist else false end,
                         doubted_since > now() - interval '16 min') s (is_done, is_in_doubt))
        from jsonb_to_recordset(outcomes) o (partition_key text, row_key text, outcome text, cause text)
        where n.ctid = outdex.find_entity(export_id, o.partition_key, o.row_key)
        returning n.ctid, body is null and not (may_exist or is_claimed) and doubted_since is null)
    select array_agg(place) filter (where is_gone) into places from settled s (place, is_gone);
    delete from outdex.entities where ctid = any (places);
    return true;
end $$;

-- Counts, for `status`, the entities that have yet to be sent. The total is needed only during the first load.
create or replace function outdex.count_entities(export_id int, held bigint) returns void language sql security definer
set search_path = pg_catalog, pg_temp as $$
    select outdex.renew_lease('@EXPORT_LEASE@' || export_id, held);
    update outdex.exports e
    set (unsent, total, is_built) = (
        select left_over,
               case when e.is_built then 0 else (select count(*) from outdex.entities where export = export_id) end,
               e.is_built or left_over = 0 and e.is_open and e.pass_due is null
        from (select count(*) from outdex.entities where export = export_id and due is not null) c (left_over))
    where id = export_id
$$;

-- For `outdex wait`, which should not return while a late write may have replaced a newer one. It has the entities in
-- doubt written again at once.
create or replace function outdex.hasten_export(index_name text) returns void language sql security definer
set search_path = pg_catalog, pg_temp as $$
    select outdex.rewrite_doubted(outdex.hold_export(id, null), 'infinity') from outdex.exports e
    where index = index_name and exists (select from outdex.entities where export = e.id and rewrite_at is not null)
      and not outdex.is_observer()
$$;

-- For `outdex dlq`: retries or discards an export's dead letters, which are given as [{digest}].
create or replace function outdex.mend_entities(index_name text, places json, is_retry boolean) returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
    update outdex.entities n
    set parked_at = null, error = case when not is_retry then n.error end,
        due = coalesce(due, case when is_retry then ours.serial end),
        due_since = coalesce(due_since, case when is_retry then now() end)
    from outdex.exports e, outdex.hold_export(e.id, null) ours
    where e.index = index_name and export = e.id and parked_at is not null
      and md5(partition_key || ' ' || row_key)::uuid in (select digest from json_to_recordset(places) p (digest uuid))
$$;
