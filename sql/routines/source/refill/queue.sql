-- The refill queue. Touches outdex.refills, outdex.refill_keys and outdex.tables.
--
-- A refill publishes a set of rows again. It is the one answer to every change that capture did not note row by row.
-- To handle a new cause, call outdex.request_refill() from the code that notices the cause. The relay does the rest:
-- it calls outdex.begin_refill() once, and then outdex.advance_refill() as it goes, so that a restart loses no work.
--
-- The rules:
--   1. A table's refills of one kind run in the order of their numbers. Different kinds take turns, except that:
--      - Partial refills wait while marks wait for a full refill, such as a table's first. They could not make a mark
--        come sooner, and the stores can name vanished rows only once they have all rows.
--      - Deletes wait for the scans that were requested before them. So when a tenant is renamed, its rows are in the
--        index under the new name before they leave it under the old. A purge of the topic would delete the same rows,
--        so it pauses while such deletes wait.
--   2. A running refill is not restarted when its cause comes again, or it might never end. Another refill follows it.
--   3. A refill that has not begun will read whatever a later request asks for, so it serves that request too.
--   4. A mark covers a snapshot only when every refill that marks wait for, and that was known at the time of that
--      snapshot, has ended. outbox/publish/coverage.c applies this rule.

-- The kinds that a full refill makes unnecessary if it begins after them. It publishes all rows, and its sweep removes
-- those that are gone.
create or replace function outdex.is_partial_refill(kind text) returns boolean language sql immutable as $$
    select kind in ('partition', 'tenant', 'vanished')
$$;

-- Queues a refill, and returns its number. The parameters are the columns of outdex.refills, except for the last two:
--   reserved_number   for a refill whose keys have been written already
--   tells_relay       false if the caller is the relay, and is about to read outdex.refill_state() anyway
create or replace function outdex.request_refill(
    the_table int, cause text, kind text default 'table', marks_wait boolean default true,
    new_columns text[] default '{}', relation oid default null, tenant text default null, bounds text default 'true',
    store_bounds text default 'true', lacking_columns text[] default '{}', is_for_stores_only boolean default false,
    below_version bigint default 0, reserved_number bigint default null, tells_relay boolean default true)
returns bigint language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
declare
    queued outdex.refills;
begin
    perform from outdex.tables where id = the_table for no key update;
    if not found then
        return null;
    end if;

    select * into queued from outdex.refills r
    where r.table_id = the_table and r.first_version is null
      and case when outdex.is_partial_refill(kind) then r.kind = 'table' and r.marks_wait
               else r.kind = kind and kind in ('table', 'topic') end;
    if not found then
        insert into outdex.refills (number, table_id, kind, cause, marks_wait, new_columns, relation, tenant, bounds,
                                    store_bounds, lacking_columns, is_for_stores_only, below_version)
        values (coalesce(reserved_number, nextval('outdex.refill_numbers')), the_table, kind, cause, marks_wait,
                new_columns, relation, tenant, bounds, store_bounds, lacking_columns, is_for_stores_only, below_version)
        returning * into queued;
    elsif queued.marks_wait >= marks_wait and queued.new_columns @> new_columns
          and queued.below_version >= below_version then
        return queued.number;
    else
        update outdex.refills r
        set marks_wait = r.marks_wait or marks_wait, new_columns = r.new_columns || new_columns,
            below_version = greatest(r.below_version, below_version)
        where r.number = queued.number;
    end if;

    if kind = 'table' and marks_wait then
        perform outdex.cancel_refills(the_table, array(
            select r.number from outdex.refills r where r.table_id = the_table and outdex.is_partial_refill(r.kind)));
    end if;
    perform outdex.bump_generation('source') where tells_relay;
    return queued.number;
end $$;

-- Removes refills that have become pointless. Request whatever does their work first: the marks that were waiting for
-- the cancelled refills then wait for the remaining ones.
create or replace function outdex.cancel_refills(the_table int, numbers bigint[]) returns void language sql
-- Any session may come here through a request. The name keeps outdex.note_tampering() from taking this for damage.
set application_name = 'outdex refill request' as $$
    with cancelled as (delete from outdex.refills where number = any (numbers) returning *)
    update outdex.refills r
    set replaces = least(r.replaces, (select min(least(c.number, c.replaces)) from cancelled c where c.marks_wait)),
        new_columns = r.new_columns || array(select unnest(c.new_columns) from cancelled c where r.kind = 'table')
    where r.table_id = the_table and r.marks_wait and numbers <> '{}' and r.number <> all (numbers)
$$;

-- Requests a full refill in place of all others that read the table. This is for when their cursors and keys have lost
-- their meaning, as after a change of the table's identity.
create or replace function outdex.replace_refills(the_table int, cause text) returns void language plpgsql as $$
declare
    replacement bigint := outdex.request_refill(the_table, cause);
begin
    perform outdex.cancel_refills(the_table, array(
        select number from outdex.refills where table_id = the_table and number <> replacement and kind <> 'topic'));
    perform outdex.bump_generation('source');
end $$;

-- How long a refill must still wait. A wait that is too long comes from a clock that was set back, and is ignored.
create or replace function outdex.milliseconds_until(not_before timestamptz) returns int language plpgsql stable as $$
declare
    wait numeric := ceil(extract(epoch from not_before - now()) * 1000);
begin
    return case when wait between 0 and @BURST_PAUSE_MS@ then wait::int else 0 end;
end $$;

-- What the relay needs to know of a table's queue:
--   next                            for each kind, the refill to work on, as a row of outdex.refills with `wait_ms`
--   oldest_waiting, newest_waiting  the range of the numbers that marks wait for; null if they wait for none
--   new_columns                     the columns that older records lack
--   sweep, saved_version            from outdex.tables
create or replace function outdex.refill_state(the_table int) returns jsonb language plpgsql stable as $$
declare
    awaits_full_refill boolean := exists (
        select from outdex.refills where table_id = the_table and kind = 'table' and marks_wait);
    oldest_scan bigint := (
        select min(number) from outdex.refills where table_id = the_table and kind in ('partition', 'tenant'));
    do_deletes_wait boolean := exists (
        select from outdex.refills where table_id = the_table and kind = 'vanished' and number > oldest_scan);
begin
    return (
        select jsonb_build_object(
            'sweep', sweep, 'saved_version', saved_version, 'oldest_waiting', oldest, 'newest_waiting', newest,
            'new_columns', array(select distinct unnest(new_columns) from outdex.refills
                                 where table_id = the_table and kind = 'table'),
            'next', array(select distinct on (kind)
                                 to_jsonb(r) || jsonb_build_object('wait_ms', outdex.milliseconds_until(not_before))
                          from outdex.refills r
                          where table_id = the_table and not (awaits_full_refill and outdex.is_partial_refill(kind))
                            and (kind = 'vanished' and number > oldest_scan) is not true
                            and not (kind = 'topic' and do_deletes_wait)
                          order by kind, number))
        from outdex.tables,
             (select min(least(number, replaces)), max(number) from outdex.refills
              where table_id = the_table and marks_wait) waiting (oldest, newest)
        where id = the_table);
end $$;

-- Gives a refill its first version, and returns outdex.refill_state(). A full refill does not begin if the definitions
-- have changed since the relay loaded them: it may be serving a request that needs the new layout. No refill begins
-- before its `not_before`.
create or replace function outdex.begin_refill(epoch bigint, the_table int, refill bigint, known_generation bigint)
returns jsonb language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform from outdex.tables where id = the_table for no key update;
    update outdex.refills set first_version = outdex.reserve_versions(epoch, 1, 0)
    where number = refill and first_version is null and outdex.milliseconds_until(not_before) = 0
      and (kind <> 'table' or known_generation = (select generation from outdex.installation where part = 'source'));
    perform outdex.republish_vanished_keys(refill);
    return outdex.refill_state(the_table);
end $$;

-- Saves a refill's cursor, or with a null cursor ends the refill. Returns outdex.refill_state(). The sink must hold all
-- records up to the cursor durably. `delivered` is the version of the mark that followed them, or 0 if there were none.
create or replace function outdex.advance_refill(epoch bigint, the_table int, refill bigint, new_cursor text,
                                                 done bigint, delivered bigint)
returns jsonb language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    advanced outdex.refills;
begin
    perform outdex.check_lease('relay', epoch);
    perform from outdex.tables where id = the_table for no key update;
    if new_cursor is null then
        delete from outdex.refills where number = refill returning * into advanced;
    else
        update outdex.refills set cursor = new_cursor, rows_done = done where number = refill returning * into advanced;
    end if;
    if not found then  -- It has been cancelled meanwhile.
        return outdex.refill_state(the_table);
    end if;

    delete from outdex.refill_keys k where k.refill = advanced.number and advanced.kind = 'vanished';
    -- Until a full refill has saved its cursor, the sink need not hold anything of the table.
    update outdex.tables set saved_version = delivered
    where id = the_table and delivered > 0 and (advanced.kind = 'table' or saved_version > 0);
    if advanced.kind = 'table' and new_cursor is null then
        perform outdex.end_full_refill(advanced);
    end if;
    return outdex.refill_state(the_table);
end $$;

-- Every row that exists now has a record above the refill's first version. From now on marks carry that version as the
-- sweep, and the stores delete the entries that are older. The topic needs real deletes, so a refill of its own
-- follows.
create or replace function outdex.end_full_refill(ended outdex.refills) returns void language sql as $$
    update outdex.tables set sweep = ended.first_version where id = ended.table_id;
    select outdex.request_refill(id, 'a full refill has ended', 'topic', marks_wait => false,
                                 below_version => ended.first_version, tells_relay => false)
    from outdex.tables where id = ended.table_id and (spec).topic is not null;
    select outdex.readmit_tenants(ended.table_id);
$$;
