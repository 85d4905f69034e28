-- Taking locks on tables without making the application wait for long. Start reading at outdex.take_locks().
--
-- lock_timeout limits each wait by itself. But one statement may wait for every partition in turn, and hold the earlier
-- partitions all that time. So we take the locks one by one first, and all waits of a transaction share one budget.

-- The table and all of its partitions. pg_partition_tree() would do, but it waits for locks.
create or replace function outdex.family_of(relation oid) returns setof oid language plpgsql stable rows 10
set enable_seqscan = off as $$
begin
    return query
    with recursive family (id) as (
        select relation
        union all  -- OFFSET 0 keeps the planner from reading all of pg_inherits.
        select inhrelid from family, lateral (select inhrelid from pg_inherits where inhparent = id offset 0) i)
    select id from family;
end $$;

create or replace function outdex.milliseconds_waited() returns float8 language sql as $$
    select coalesce(nullif(current_setting('outdex.milliseconds_waited', true), ''), '0')::float8
$$;

-- Sets lock_timeout to what is left of the budget.
--
-- PostgreSQL looks for a deadlock once a session has waited for a second, and cancels that session. If our transaction
-- is so old that the application may have waited for most of that second, we hardly wait at all. In a deadlock we then
-- give up before the application is cancelled.
create or replace function outdex.shorten_lock_timeout() returns void language sql as $$
    select set_config('lock_timeout', greatest(1, least(@LOCK_BUDGET_MS@ - outdex.milliseconds_waited(), case
        when clock_timestamp() > now() + interval '600 ms' then 20 end))::int::text, true)
$$;

-- Runs a statement that does little but take one lock, and charges its time to the budget.
create or replace function outdex.wait_within_budget(statement text) returns void language plpgsql as $$
declare
    began timestamptz;
begin
    perform outdex.shorten_lock_timeout();
    began := clock_timestamp();
    execute statement;
    perform set_config('outdex.milliseconds_waited', (outdex.milliseconds_waited()
                       + greatest(0, extract(epoch from clock_timestamp() - began) * 1000))::text, true);
    perform outdex.shorten_lock_timeout();
end $$;

-- Gets an autovacuum off the tables. PostgreSQL cancels an autovacuum only for a session that has waited for
-- deadlock_timeout, which is longer than the budget. This wait may be that long, because no reader or writer queues
-- behind the lock mode that it asks for.
create or replace function outdex.displace_autovacuum(relations regclass[]) returns void language plpgsql
set lock_timeout = '250ms' as $$
declare
    vacuumed regclass;
begin
    for vacuumed in
        select l.relation from pg_locks l join pg_stat_activity a using (pid)
        where l.mode = 'ShareUpdateExclusiveLock' and l.granted and a.usesysid is null
          and a.datname = current_database()
          and l.relation in (select outdex.family_of(root) from unnest(relations) root)
    loop
        perform set_config('lock_timeout', (least(setting::int, 10000) + 1000)::text, true)
        from pg_settings where name = 'deadlock_timeout';
        execute format('lock table only %s in share update exclusive mode', vacuumed);
    end loop;
end $$;

-- Reports that a migration has changed an object which this transaction relies on. The error has the code of a lock
-- conflict, so the transaction is tried again.
create or replace function outdex.fail_as_changing() returns void language plpgsql as $$
begin
    raise exception 'a table, a function or a view is being changed' using errcode = 'lock_not_available';
end $$;

-- Locks a table, but not its partitions. LOCK takes a name, which a migration may take from the table before the lock
-- is granted. The regclass of a dropped table prints as its bare id.
create or replace function outdex.lock_only(relation regclass, mode text) returns void language plpgsql as $$
declare
    name text := relation;
begin
    perform outdex.fail_as_changing() where name = relation::oid::text;
    perform outdex.wait_within_budget(format('lock table only %s in %s mode', name, mode));
    perform outdex.fail_as_changing() where to_regclass(name) is distinct from relation;
end $$;

-- Locks a table and its partitions. Most sessions reach a partition through its table. So once the table is locked, the
-- partitions are usually free, and one NOWAIT statement gets them all. Otherwise we wait for each in turn. A partition
-- on which we have no privilege of our own can only be locked through its table, which the last statement does.
create or replace function outdex.lock_family(root regclass, mode text) returns void language plpgsql as $$
begin
    perform outdex.lock_only(root, mode);
    begin
        execute format('lock table %s in %s mode nowait', root, mode);
    exception when lock_not_available then
        perform outdex.lock_only(member, mode) from outdex.family_of(root) member
        where has_table_privilege(member, case mode when 'access share' then 'select'
                                                    else 'update, delete, truncate' end);
        perform outdex.wait_within_budget(format('lock table %s in %s mode', root, mode));
    end;
end $$;

-- Locks the tables with their partitions, within the budget. It skips nulls. A dry run takes no lock that blocks
-- anyone.
create or replace function outdex.take_locks(relations regclass[], mode text) returns void language plpgsql as $$
begin
    if current_setting('outdex.dry_run', true) = 'on' and mode <> 'access share' then
        return;
    end if;
    perform outdex.displace_autovacuum(relations) where mode <> 'access share';
    perform outdex.lock_family(root, mode) from unnest(relations) root where root is not null;
end $$;

-- A relation as the `target` of a lock; see sql/queries/blockers.sql.
create or replace function outdex.lock_target(relation oid) returns text language sql stable as $$
    select concat_ws(' ', 'relation', oid, relation) from pg_database where datname = current_database()
$$;
