-- What `status` and the page need to know of a source; see monitor/reading.c. Touches outdex.relay_notes.
--
-- The routines that read are SECURITY DEFINER, so that observers can call them; see outdex.grant_read().

-- Records why the relay, or with `table_id` one table, is not getting on. A null kind clears the note. A process that
-- does not lead the source speaks only if no other process does.
create or replace function outdex.note_relay(held bigint, table_id int, kind text, explanation text) returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
    delete from outdex.relay_notes n
    where n.table_id = note_relay.table_id and note_relay.kind is null
       or n.table_id <> 0 and n.noted_at < now() - interval '1 h';
    insert into outdex.relay_notes (table_id, kind, explanation)
    select table_id, kind, explanation
    where kind is not null and not exists (select from outdex.leases l
                                           where name = '@RELAY_LEASE@' and epoch <> held and outdex.is_alive(l))
    on conflict on constraint relay_notes_pkey do update
        set kind = excluded.kind, explanation = excluded.explanation, noted_at = excluded.noted_at;
$$;

-- Whether a daemon holds this source's lease, or is connected and ready to take it. A pooler may hide the connection's
-- name, and then only the lease shows the daemon.
create or replace function outdex.has_daemon() returns boolean language sql as $$
    select outdex.lease_is_held('@RELAY_LEASE@') or exists (
        select from pg_stat_activity where datname = current_database() and application_name = 'outdex lease')
$$;

-- The notes that still hold. A failing relay repeats its note after each attempt, and one attempt to reach a broker can
-- take several timeouts.
create or replace function outdex.current_relay_notes() returns setof outdex.relay_notes language sql as $$
    select * from outdex.relay_notes
    where noted_at > now() - case kind when 'broker' then interval '90 s' else interval '20 s' end
      and outdex.has_daemon()
$$;

create or replace function outdex.is_locked_out(tenant outdex.tenants) returns boolean language sql stable as $$
    select tenant.due_since < now() - interval '10 s' and tenant.tried_at is not null
       and tenant.problem is null and tenant.fault is null
$$;

-- Tenants with the same problem are grouped.
create or replace function outdex.tenant_problems() returns json[] language sql stable as $$
    select array(
        select json_build_object('table', name, 'count', count(*), 'tenants', (array_agg(schema order by schema))[:100],
                                 'explanation', (array_agg(explanation order by schema))[1],
                                 'is_locked', bool_or(outdex.is_locked_out(n)))
        from outdex.tenants n join outdex.tables on id = table_id, coalesce(problem, fault, case
            when outdex.is_locked_out(n)
            then E'its table stays locked, so its trigger cannot be added.\nEnd the transaction that holds the lock'
            end) explanation
        where (due_since is not null or problem is not null or fault is not null) and explanation is not null
        group by name, replace(explanation, schema, '') order by name, min(schema) limit 100)
$$;

create or replace function outdex.source_health() returns json language plpgsql security definer
set search_path = pg_catalog, pg_temp as $$
begin
    return json_build_object(
        'relayed', outdex.lease_is_held('@RELAY_LEASE@'),
        -- The server has just started, and had a relay before that.
        'is_restarted', pg_postmaster_start_time() > now() - interval '15 s'
                        and outdex.lease_renewed_at('@RELAY_LEASE@') between 'epoch' and pg_postmaster_start_time(),
        'has_tables', exists (table outdex.tables),
        'relay', (select json_build_object('kind', kind, 'explanation', outdex.unless_observer(explanation))
                  from outdex.current_relay_notes() where table_id = 0),
        'locked_tables', array(select name from outdex.current_relay_notes() join outdex.tables on id = table_id),
        'tenant_problems', outdex.tenant_problems(),
        'slot', outdex.slot_state(), 'former_slot', (select former_name from outdex.slot),
        'now', outdex.microseconds(clock_timestamp()));
end $$;

-- The changes in the outbox and the spool: counted up to a bound, and beyond it taken from the statistics. An outbox
-- keeps the pages of its largest backlog, so a big outbox is read through its key, which skips the empty pages.
create or replace function outdex.source_counts() returns json language plpgsql security definer
set search_path = pg_catalog, pg_temp as $$
declare
    most constant int := 100000;
    pending bigint;
begin
    if pg_relation_size('outdex.outbox') <= 16 << 20 then
        pending := outdex.pending(most);
    else
        pending := (select coalesce(sum(@CHANGES_IN_ROW@), 0)
                    from (select seq from outdex.outbox where hook > @TOKEN_CAPTURE_ID@
                          order by xid, seq limit most) first);
    end if;
    return json_build_object(
        'pending', case when pending < most then pending
                        else greatest(pending, pg_stat_get_live_tuples('outdex.outbox'::regclass)) end
                   + (select coalesce(sum(changes), 0) from outdex.spool),
        'is_estimate', pending >= most);
end $$;

-- The relations that the relay may have to lock in order to publish a table, with all their partitions.
create or replace function outdex.relations_locked_for(wanted int) returns setof oid language sql stable as $$
    with recursive needed (relation) as (
        select relation from outdex.tables, unnest((layout).captures) where id = wanted
        union select outdex.table_in((spec).schema_name, (spec).table_name) from outdex.tables
        where id = wanted and not (spec).has_tenants
        union select object from outdex.tables, outdex.namesakes((layout).names, (layout).schemas)
        where id = wanted and kind = 'view'
        union select unnest(relations) from outdex.tenants where table_id = wanted
        union select inhrelid from needed join pg_inherits on inhparent = relation)
    select relation from needed
$$;

-- The locks that work on this source is waiting for. sql/queries/blockers.sql describes the columns.
create or replace function outdex.source_waits()
returns table (reason text, name text, target text, mode text, waiter int) language plpgsql security definer
set search_path = pg_catalog, pg_temp as $$
declare
    slot json := outdex.slot_state();
    creator int := (select active_pid from pg_replication_slots
                    where slot_name = outdex.slot_name() and confirmed_flush_lsn is null);
begin
    return query
    select 'relay', t.name, outdex.lock_target(r), 'ShareRowExclusiveLock', null::int
    from outdex.current_relay_notes() n left join outdex.tables t on t.id = n.table_id, lateral (
        select outdex.relations_locked_for(t.id) union all select unnest(outdex.own_relations()) where n.table_id = 0
    ) needed (r)
    where n.kind = 'lock'
    union all
    select 'tenant', t.name, outdex.lock_target(r), 'ShareRowExclusiveLock', null
    from outdex.tenants n join outdex.tables t on t.id = n.table_id,
         unnest(n.relations || outdex.table_in(n.schema, (t.spec).table_name)::oid) r
    where n.due_since is not null and outdex.is_locked_out(n);
    if creator is not null then
        return query
        select 'new slot', null, concat_ws(' ', l.locktype, l.transactionid), l.mode, l.pid
        from pg_locks l where l.pid = creator and not l.granted and l.locktype = 'transactionid';
    elsif (slot->>'held_bytes')::bigint >= (slot->>'alarm_bytes')::bigint then
        -- A slot keeps the WAL from the first write of the oldest open transaction.
        return query
        select 'full slot', null, concat_ws(' ', l.locktype, l.transactionid), 'ShareLock', null::int
        from pg_locks l where l.granted and l.locktype = 'transactionid' order by age(l.transactionid) desc limit 1;
    end if;
end $$;
