-- The replication slot of `capture: wal`, from the checks before it is made to its removal. Touches outdex.slot and
-- outdex.spool.

-- Whether tables are to be captured from the WAL. `apply` passes the file's setting before it has stored it.
create or replace function outdex.uses_wal() returns boolean language sql stable as $$
    select coalesce(nullif(current_setting('outdex.capture', true), '') = 'wal',
                    exists (select from outdex.slot where is_wanted))
$$;

-- A slot's name must be unique in the whole cluster.
create or replace function outdex.slot_name() returns name language sql stable as $$
    select ('outdex_' || oid)::name from pg_database where datname = current_database()
$$;

create or replace function outdex.position_number(lsn pg_lsn) returns bigint language sql immutable as $$
    select (lsn - '0/0')::bigint
$$;

-- What in the server or the role keeps `capture: wal` from working.
create or replace function outdex.obstacles_to_wal(is_pooled boolean, may_fill_disk boolean)
returns table (cause text, remedy text) language sql stable as $$
    select cause, remedy
    from pg_roles, lateral (select not exists (select from pg_replication_slots
                                               where slot_name = outdex.slot_name())) s (lacks_slot),
    -- Amazon RDS and Aurora allow neither ALTER SYSTEM nor ALTER ROLE ... REPLICATION.
    lateral (select to_regrole('rds_replication')) r (rds_role),
    lateral (values
        (current_setting('wal_level') <> 'logical',
         format('needs wal_level = logical, and it is %s', current_setting('wal_level')),
         case when rds_role is null then 'Run ALTER SYSTEM SET wal_level = logical, and restart the server'
              else 'Set rds.logical_replication to 1 in the parameter group, and reboot the instance' end),
        (not (rolreplication or rolsuper or coalesce(pg_has_role(rds_role::oid, 'usage'), false)),
         format('needs a role with REPLICATION, which %I lacks', rolname),
         format(case when rds_role is null then 'Run ALTER ROLE %I REPLICATION'
                     else 'Run GRANT rds_replication TO %I' end, rolname)),
        (current_setting('max_slot_wal_keep_size') = '-1' and not may_fill_disk,
         'could fill the disk while no daemon reads its slot, because the server has no max_slot_wal_keep_size',
         case when rds_role is null
              then 'Run ALTER SYSTEM SET max_slot_wal_keep_size = ''20GB'' and SELECT pg_reload_conf()'
              else 'Set max_slot_wal_keep_size to 20480 in the parameter group' end
         || '. If that cannot be set, accept the risk with `slot_may_fill_disk: true`'),
        (is_pooled, 'cannot work through a pooler', 'Give this source the address of the server itself'),
        (lacks_slot and (select count(*) from pg_replication_slots) >= current_setting('max_replication_slots')::int,
         format('needs a free replication slot, and max_replication_slots is %s',
                current_setting('max_replication_slots')),
         'Drop a slot that is not used, or raise that setting and restart the server'),
        (lacks_slot and (select count(*) from pg_stat_replication) >= current_setting('max_wal_senders')::int,
         format('needs a free WAL sender, and max_wal_senders is %s', current_setting('max_wal_senders')),
         'Raise that setting, and restart the server'),
        (exists (select from pg_publication where pubname = 'outdex') and not outdex.has_publication(),
         'needs the name outdex for its publication, and another has it', 'Rename that one, or drop it')
    ) o (is_so, cause, remedy)
    where rolname = current_user and is_so
$$;

-- For `apply`: {reads_wal, encoding, has_wal_objects, mistakes}. `line` is that of the setting `capture` in the file.
create or replace function outdex.plan_capture(line int, is_pooled boolean, may_fill_disk boolean) returns jsonb
language sql stable as $$
    select jsonb_build_object(
        'reads_wal', exists (select from outdex.slot where is_wanted),
        'encoding', getdatabaseencoding(),
        'has_wal_objects', exists (select from pg_replication_slots where slot_name = outdex.slot_name())
                           or exists (table outdex.slot) or outdex.has_publication(),
        'mistakes', array(select jsonb_build_object('line', line, 'cause', '`capture: wal` ' || cause, 'remedy', remedy)
                          from outdex.obstacles_to_wal(is_pooled, may_fill_disk) where outdex.uses_wal()))
$$;

-- max_slot_wal_keep_size in bytes, or null if the server has no such limit.
create or replace function outdex.server_slot_limit() returns bigint language sql stable as $$
    select nullif(pg_size_bytes(current_setting('max_slot_wal_keep_size')), -1)
$$;

-- A step of `apply`. It records the server's limit, in case that is taken away later.
create or replace function outdex.set_slot_limit(may_fill_disk boolean) returns jsonb language sql as $$
    update outdex.limits set max_slot_bytes = wanted
    from (select case when not may_fill_disk then outdex.server_slot_limit() end) w (wanted)
    where max_slot_bytes is distinct from wanted returning null::jsonb
$$;

-- The limit that `apply` recorded, if the server has none any more. Otherwise null.
create or replace function outdex.lapsed_slot_limit() returns bigint language sql stable as $$
    select max_slot_bytes from outdex.limits where outdex.server_slot_limit() is null
$$;

-- Drops the slot once it has passed a lapsed limit, as the server would have done. Tells whether it has.
create or replace function outdex.enforce_slot_limit() returns boolean language plpgsql as $$
begin
    if not exists (select from pg_replication_slots
                   where slot_name = outdex.slot_name() and confirmed_flush_lsn is not null
                     and pg_current_wal_insert_lsn() - restart_lsn > outdex.lapsed_slot_limit()) then
        return false;
    end if;
    perform outdex.free_slot();
    perform pg_drop_replication_slot(outdex.slot_name());
    return true;
exception when object_in_use or undefined_object then
    return false;
end $$;

-- For `status`. Null if there is no slot and none is needed. The alarm is at four fifths of the limit. With no limit,
-- it is at four times the WAL that the server would keep anyway.
create or replace function outdex.slot_state() returns json language plpgsql as $$
declare
    slot pg_replication_slots := (select s from pg_replication_slots s where slot_name = outdex.slot_name());
    is_used boolean := exists (table outdex.slot);
begin
    if slot.slot_name is null and not is_used or pg_is_in_recovery() then
        return null;
    end if;
    return json_build_object(
        'name', outdex.slot_name(), 'is_used', is_used,
        'is_lost', coalesce(slot.wal_status = 'lost', slot.slot_name is null),
        'held_bytes', coalesce(pg_current_wal_insert_lsn() - slot.restart_lsn, 0)::bigint,
        'most_bytes', outdex.server_slot_limit(), 'has_lapsed_limit', outdex.lapsed_slot_limit() is not null,
        'alarm_bytes', coalesce(coalesce(outdex.server_slot_limit(), outdex.lapsed_slot_limit()) / 5 * 4,
                                4 * pg_size_bytes(current_setting('max_wal_size'))));
end $$;

-- Ends the WAL sender of an earlier relay, which may be frozen. If the server refuses, wal_sender_timeout ends it
-- later.
create or replace function outdex.free_slot() returns void language plpgsql as $$
begin
    perform pg_terminate_backend(pid, 2000) from pg_replication_slots join pg_stat_activity on pid = active_pid
    where slot_name = outdex.slot_name() and application_name = 'outdex decoder';
exception when insufficient_privilege then
    null;
end $$;

-- Tells whether the slot must be made. It first drops a slot whose WAL the server has given up.
create or replace function outdex.needs_slot() returns boolean language plpgsql as $$
begin
    perform pg_drop_replication_slot(slot_name) from pg_replication_slots
    where slot_name = outdex.slot_name() and wal_status = 'lost' and not active;
    if exists (select from pg_replication_slots where slot_name = outdex.slot_name()) then
        return false;
    end if;
    update outdex.slot set confirmed = '0/0';  -- A restore may have brought a position from another cluster.
    return true;
end $$;

-- Waits until the cluster's open transactions have ended, and holds up none. It must be a transaction's first write.
create or replace function outdex.create_slot() returns void language sql set lock_timeout = 0 as $$
    select pg_create_logical_replication_slot(outdex.slot_name(), 'pgoutput')
$$;

-- Requests full refills if the slot is past the position that we last recorded, and tells whether it is. That is so if
-- it was made anew, advanced by hand or read by another program. Returns null if no slot is in use any more.
create or replace function outdex.adopt_slot() returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    known pg_lsn := (select confirmed from outdex.slot for update);
    reached pg_lsn := (select confirmed_flush_lsn from pg_replication_slots where slot_name = outdex.slot_name());
begin
    if known is null then
        return null;
    elsif reached is null then
        raise exception 'the replication slot is being made or dropped' using errcode = 'lock_not_available';
    end if;
    update outdex.slot
    set home = here,
        former_name = case when substring(home from '^.*:') = substring(here from '^.*:') then outdex.slot_name() end
    from outdex.lineage() here where home is distinct from here;
    if reached <= known then
        return false;
    end if;
    update outdex.slot set confirmed = reached;
    update outdex.routes set since = reached where since > reached;
    perform outdex.request_refill(id, 'the replication slot has skipped changes')
    from outdex.tables where id in (select table_id from outdex.routes);
    return found;
end $$;

-- For an operator or the daemon, once no former primary has our slot any more.
create or replace function outdex.forget_former_slot() returns void language sql as $$
    update outdex.slot set former_name = null
$$;

-- A step of `apply`, once the slot exists. From now on daemons read it.
create or replace function outdex.want_wal() returns jsonb language plpgsql as $$
begin
    insert into outdex.slot default values on conflict (single) do update set is_wanted = true;
    perform outdex.adopt_slot(), outdex.bump_generation('source') where not outdex.is_dry_run();
    return jsonb_build_object('change', 'start reading the', 'statements', array[
        format('select pg_create_logical_replication_slot(%L, ''pgoutput'')', outdex.slot_name())]);
end $$;

-- A snapshot, its time, and a position in the WAL that is past the commit of every transaction that it sees.
create or replace function outdex.wal_barrier(out snapshot text, out moment bigint, out reach bigint)
language plpgsql as $$
begin
    snapshot := pg_current_snapshot();
    moment := outdex.microseconds(statement_timestamp());
    reach := outdex.position_number(pg_current_wal_insert_lsn());
    -- Only flushed WAL can be decoded. A write of our own has the server flush it.
    if outdex.position_number(pg_current_wal_flush_lsn()) < reach then
        perform setval('outdex.wal_nudge', 1), set_config('synchronous_commit', 'local', true);
    end if;
end $$;

-- What an earlier relay has left in the spool. The changes of transactions that are still open are dropped, since the
-- slot will send them again.
create or replace function outdex.take_over_spool()
returns table (number bigint, capture_id int, noted_at bigint, changes int) language sql as $$
    delete from outdex.spool where not pg_visible_in_snapshot(xid, pg_current_snapshot());
    select number, capture_id, noted_at, changes from outdex.spool order by number
$$;

-- Records a position, and deletes the spooled rows that have been published. Only after this may the server be told
-- that it can forget its WAL up to that position.
create or replace function outdex.confirm_slot(epoch bigint, reach bigint, spooled bigint[]) returns void
language sql as $$
    select outdex.check_lease('relay', epoch);
    update outdex.slot set confirmed = '0/0'::pg_lsn + reach where confirmed < '0/0'::pg_lsn + reach;
    delete from outdex.spool where number = any (spooled);
$$;

-- If the spool has more than `most` changes, replaces the largest table's share with a full refill. Tells whether it
-- has.
create or replace function outdex.trim_spool(most bigint) returns boolean language plpgsql as $$
declare
    largest int := (select abs(capture_id) / @CAPTURE_IDS_PER_TABLE@ from outdex.spool
                    where (select sum(changes) from outdex.spool) > most
                      and pg_visible_in_snapshot(xid, pg_current_snapshot()) is not false
                    group by 1 order by sum(changes) desc limit 1);
begin
    delete from outdex.spool
    where abs(capture_id) / @CAPTURE_IDS_PER_TABLE@ = largest
      and pg_visible_in_snapshot(xid, pg_current_snapshot()) is not false;
    perform outdex.request_refill(id, 'the spool outgrew max_outbox') from outdex.tables
    where capture_id / @CAPTURE_IDS_PER_TABLE@ = largest;
    return largest is not null;
end $$;

-- The first step back to triggers. Daemons go on reading the slot, but each table that they follow now gets triggers.
create or replace function outdex.give_up_wal() returns jsonb language sql as $$
    update outdex.slot set is_wanted = false where is_wanted returning null::jsonb
$$;

-- Whether the slot has been read up to a position, and whether it is being read. Null if there is nothing to read,
-- because no slot is in use or it is lost.
create or replace function outdex.drain_state(reach bigint) returns json language sql as $$
    select json_build_object('is_drained', outdex.position_number(confirmed) >= reach, 'is_read', active)
    from outdex.slot, pg_replication_slots where slot_name = outdex.slot_name() and wal_status is distinct from 'lost'
$$;

-- The last step back to triggers, once all that the slot held is published or in the spool. The caller then drops the
-- slot.
create or replace function outdex.stop_reading_wal() returns jsonb language plpgsql as $$
begin
    if (select is_wanted from outdex.slot for update) then
        raise exception 'another `apply` has gone back to `capture: wal`';
    end if;
    perform outdex.request_refill(id, 'the replication slot was lost') from outdex.tables
    where id in (select table_id from outdex.routes) and not exists (
        select from outdex.slot, pg_replication_slots
        where slot_name = outdex.slot_name() and wal_status <> 'lost' and confirmed_flush_lsn <= confirmed);
    with moved as (delete from outdex.spool returning *)
    insert into outdex.outbox (hook, key) select capture_id, unnest(coalesce(keys, '{null}')) from moved;
    delete from outdex.routes;
    delete from outdex.slot;
    perform outdex.bump_generation('source');
    return jsonb_build_object('change', 'stop reading the', 'statements', outdex.drop_publication()
                              || format('select pg_drop_replication_slot(%L)', outdex.slot_name()));
end $$;
