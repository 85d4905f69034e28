-- The rest of a query that common/pg/blockers.c begins with `wanted`, the locks that are being waited for:
--
--   reason  the kind of work that waits, as in `blocker_reason_names` in common/pg/blockers.c
--   name    the table or the index that the work is for, or null if it is for the whole database
--   target  the columns of pg_locks that identify the lock, as they are joined below
--   mode    as in pg_locks
--   waiter  the process that is waiting just now, or null if the work has given up and will try again
--
-- For each work, it gives the transaction that is likeliest to be in the way: the oldest of those that have the
-- strongest conflicting lock. It uses no routine of ours, since `apply` may not have installed them yet. It never reads
-- a session's query, which may quote a row.
held as materialized (
    select *, concat_ws(' ', locktype, database, relation, page, tuple, virtualxid, transactionid, classid, objid,
                        objsubid) as target
    from pg_locks where exists (table wanted)
), lock_mode (mode, strength, conflicts) as (values
    ('AccessShareLock', 1, '{8}'::int[]), ('RowShareLock', 2, '{7,8}'), ('RowExclusiveLock', 3, '{5,6,7,8}'),
    ('ShareUpdateExclusiveLock', 4, '{4,5,6,7,8}'), ('ShareLock', 5, '{3,4,6,7,8}'),
    ('ShareRowExclusiveLock', 6, '{3,4,5,6,7,8}'), ('ExclusiveLock', 7, '{2,3,4,5,6,7,8}'),
    ('AccessExclusiveLock', 8, '{1,2,3,4,5,6,7,8}'))
select to_json(array(
    select distinct on (reason, wanted.name) json_build_object(
        'reason', reason, 'name', wanted.name, 'table', held.relation::regclass, 'mode', held.mode,
        'is_queued', not held.granted,
        'pid', held.pid, 'role', coalesce(a.usename, p.owner), 'application', nullif(a.application_name, ''),
        'prepared', quote_literal(p.gid), 'database', nullif(coalesce(a.datname, p.database), current_database()),
        'seconds', extract(epoch from clock_timestamp() - coalesce(a.xact_start, p.prepared))::float8)
    from wanted join lock_mode asked using (mode) join held using (target)
    join lock_mode other on other.mode = held.mode and other.strength = any (asked.conflicts)
    left join pg_stat_activity a on a.pid = held.pid
    left join lateral (
        select p.* from held own join pg_prepared_xacts p on p.transaction = own.transactionid
        where held.pid is null and own.granted and own.virtualtransaction = held.virtualtransaction) p on true
    where (held.granted or other.strength > 4) and (held.pid is not null or p.gid is not null)
      and case when waiter is not null then held.pid is distinct from waiter
               -- No wait was seen, so leave out our own sessions, and transactions that have only just begun.
               else (starts_with(a.application_name, 'outdex ') or a.xact_start > now() - interval '1 s') is not true
          end
    order by reason, wanted.name, held.granted and waiter is not null desc, other.strength desc, held.granted desc,
             age(coalesce(a.backend_xid, p.transaction, a.backend_xmin)) desc nulls last))
