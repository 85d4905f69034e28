-- Keeps the outbox near max_outbox when no daemon empties it. Touches outdex.limits, outdex.overflow and two sequences.
--
-- Only a trigger can do that, and it runs in the application's transaction. It cannot count the outbox, or read a flag
-- from a table: the first is slow, and either could fail a serializable transaction. So the sequence outdex.outbox_room
-- holds an estimate of how many more changes fit. Triggers count it down, and a running daemon keeps correcting it.
--
-- Once there is no room, a trigger skips its change, and a full refill must make up for that. A note for each
-- transaction would still grow without bound. A single note would not do either, since the refill might begin before
-- the last skipping transaction commits. So each skip sets the sequence outdex.last_skip, which also keeps a lock on
-- that sequence until the transaction ends. Before a mark covers a snapshot, the relay requests refills if the value
-- has changed, or if a transaction that held the lock at the last such request has ended since.

-- The triggers stop a little above max_outbox. That lets a running daemon act first, which refills fewer tables.
create or replace function outdex.outbox_capacity(max_outbox bigint) returns bigint language sql immutable as $$
    select max_outbox + greatest(max_outbox / 4, 2500)
$$;

-- Corrects outdex.outbox_room from a sample of the outbox's pages. The sample of a full outbox has at least
-- 50,000 changes and 1,000 pages.
create or replace function outdex.measure_outbox_room(max_outbox bigint) returns void language plpgsql as $$
declare
    share float8 := least(1, greatest(50000.0 / max_outbox, 1000.0 * 8192 / (pg_relation_size('outdex.outbox') + 1)));
begin
    perform setval('outdex.outbox_room', outdex.outbox_capacity(max_outbox)
                                         - (coalesce(sum(@CHANGES_IN_ROW@), 0) / share)::bigint)
    from outdex.outbox tablesample system (100 * share);
end $$;

-- The relay's leader calls this each second. After an overflow has been followed, it returns true once, for the log.
create or replace function outdex.tend_outbox_room(max_outbox bigint) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    capacity bigint := outdex.outbox_capacity(max_outbox);
begin
    perform outdex.measure_outbox_room(max_outbox) from outdex.outbox_room
    where last_value not between capacity - capacity / 8 and capacity or not is_called;
    update outdex.overflow set is_logged = true where not is_logged;
    return found;
end $$;

-- A step of `apply`.
create or replace function outdex.set_max_outbox(wanted bigint) returns jsonb language plpgsql as $$
begin
    update outdex.limits set max_outbox = wanted where max_outbox <> wanted;
    if not found then
        return null;
    end if;
    perform outdex.measure_outbox_room(wanted) where not outdex.is_dry_run();
    return jsonb_build_object('change', format('set max_outbox to %s for', wanted));
end $$;

-- The transactions that have skipped a change and are still open. Of the ids that a transaction has locked, the oldest
-- is its own, and the others are those of its subtransactions.
create or replace function outdex.open_skippers() returns xid8[] language sql as $$
    with held as materialized (
        select virtualtransaction, database, relation, mode, transactionid from pg_locks where granted)
    select array(
        select id from (
            select (horizon::text::bigint + age(horizon::xid) - max(age(own.transactionid)))::text::xid8
            from held skip join held own using (virtualtransaction), pg_snapshot_xmax(pg_current_snapshot()) horizon
            where skip.database = (select oid from pg_database where datname = current_database())
              and skip.relation = 'outdex.last_skip'::regclass and skip.mode = 'RowExclusiveLock'
              and own.transactionid is not null
            group by virtualtransaction, horizon) s (id)
        where not pg_visible_in_snapshot(id, pg_current_snapshot()))
$$;

-- Whether changes have been skipped that no requested refill is sure to see.
create or replace function outdex.has_unanswered_skips() returns boolean language plpgsql as $$
begin
    return exists (
        select from outdex.overflow
        where last_skip <> (select last_value from outdex.last_skip)
           or exists (select from unnest(skippers) id where pg_visible_in_snapshot(id, pg_current_snapshot())));
end $$;

-- Requests those refills. The sequence is read before the locks, so a skip between the two shows at the next call.
create or replace function outdex.follow_overflow() returns void language plpgsql as $$
begin
    if not outdex.has_unanswered_skips() then
        return;
    end if;
    perform from outdex.tables order by id for no key update;
    perform outdex.measure_outbox_room(max_outbox) from outdex.limits;
    update outdex.overflow set last_skip = (select last_value from outdex.last_skip), is_logged = false;
    update outdex.overflow set skippers = outdex.open_skippers();
    perform outdex.request_refill(id, 'the outbox was full') from outdex.tables;
end $$;

-- SQL for the last number that the transaction has given to a row of the outbox. That is 0 or null if it has given
-- none. A writer can put anything in the setting, so the number is kept well below those of runs.
create or replace function outdex.last_place() returns text language sql immutable as $outer$
    select $$pg_catalog.mod(pg_catalog.textcat('0', pg_catalog.current_setting('outdex.outbox_place', true))::bigint, $$
           || @FIRST_RUN_SEQ@ / 2 || ')'
$outer$;

-- The parts of each trigger function that admit changes to the outbox. They are pasted into the function, since calling
-- a routine would cost more than all of this.
--
-- The quick part sets `is_admitted` if one change needs no further checks. At a transaction's first change, it
-- locks the outbox. That keeps the outbox and its owner as they are until the transaction ends. Without the lock, a
-- write that had to wait for a change of owner would then fail.
--
-- Updating outdex.outbox_room for every row would be slow. So about one change in ROOM_STEP, chosen by its number,
-- subtracts ROOM_STEP. A transaction's numbers start from the clock, so short transactions are sampled as often.
create or replace function outdex.quick_admission() returns text language sql immutable as $outer$
    select outdex.fill_template($$
        place := {last_place};
        if place = 0 then
            lock table outdex.outbox in row exclusive mode;
            place := case when pg_catalog.pg_sequence_last_value('outdex.outbox_room') > 0
                          then (pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()) * 1e8)::bigint end;
        end if;
        is_admitted := pg_catalog.mod(place, @ROOM_STEP@) > 1 and outdex.stays_open('outdex.outbox');$$,
        'last_place', outdex.last_place())
$outer$;

-- The full part returns from the trigger if the outbox is full, gone or out of reach, and a refill makes up for that.
-- If only the sequences fail, the changes are noted all the same.
create or replace function outdex.full_admission() returns text language sql immutable as $outer$
    select outdex.with_qualified_operators($$
    declare
        is_open boolean;
    begin
        lock table outdex.outbox in row exclusive mode;
        is_open := pg_catalog.has_table_privilege('outdex.outbox'::pg_catalog.regclass, 'insert');
        if is_open is not true then
            return null;
        end if;
        place := case when place > 0 then place
                      else (pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()) * 1e8)::bigint end;
        changes := coalesce(changes, case when old_key <> new_key then 2 else 1 end);
        if pg_catalog.pg_sequence_last_value('outdex.outbox_room') < changes then
            perform pg_catalog.setval('outdex.last_skip',
                                      (pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()) * 1e6)::bigint);
            return null;
        elsif changes > 2 or pg_catalog.mod(place, @ROOM_STEP@) < changes then
            perform pg_catalog.setval('outdex.outbox_room', pg_catalog.pg_sequence_last_value('outdex.outbox_room')
                                      - case when changes > 2 then changes else @ROOM_STEP@ end);
        end if;
    exception when others then
        if is_open is null and (sqlstate = '42501' or sqlstate = '42P01' or sqlstate = '3F000') then
            return null;
        elsif is_open is null then
            raise;
        end if;
    end;$$)
$outer$;

-- After its first change, the transaction itself may drop the outbox or give it away. This notices that at no cost.
-- It claims to be IMMUTABLE, so PostgreSQL calls it only when it plans the trigger's expression. The expression names
-- the outbox, and so is planned again whenever the outbox's catalog row changes.
create or replace function outdex.stays_open(outbox regclass) returns boolean language plpgsql immutable as $$
begin
    return has_table_privilege(outbox, 'insert');
end $$;

-- Writes the row with which outdex.token() makes the relay send a mark sooner, in the way that a trigger would. No
-- promise depends on that row. So it is left out at any obstacle, and leaves the last of the room to real changes.
create or replace function outdex.prompt_relay() returns void language plpgsql as $$
declare
    place bigint;
    room bigint;
begin
    begin
        lock table outdex.outbox in row exclusive mode nowait;
        room := pg_sequence_last_value('outdex.outbox_room');
        if has_table_privilege('outdex.outbox'::regclass, 'insert') is not true or room <= 1000 then
            return;
        end if;
        place := coalesce(nullif(current_setting('outdex.outbox_place', true), '')::bigint % (@FIRST_RUN_SEQ@ / 2),
                          outdex.microseconds(clock_timestamp()) * 100);
        perform setval('outdex.outbox_room', room - @ROOM_STEP@) where place % @ROOM_STEP@ = 0;
    exception when others then
        return;
    end;
    insert into outdex.outbox (seq, hook)
    values (set_config('outdex.outbox_place', (place + 2)::text, true)::bigint, @TOKEN_CAPTURE_ID@);
end $$;
