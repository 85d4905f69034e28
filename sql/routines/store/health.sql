-- What `status` and the page need to know of a store; see monitor/reading.c. No index table is read, so a lock on one
-- holds up nothing here.
--
-- The routines that `status` calls are SECURITY DEFINER, so that observers can call them; see outdex.grant_read().

create or replace function outdex.audit_health(build_id int) returns json language sql stable as $$
    select json_build_object(
        'completed_at', case when outdex.unmended_rows(a) = 0 then extract(epoch from completed_at)::float8 end,
        'mended', mended + mending, 'unmended', outdex.unmended_rows(a),
        'age_seconds', greatest(extract(epoch from now() - coalesce(completed_at, a.created_at)), 0)::float8,
        'found_rows', found_rows, 'found_at', extract(epoch from found_at)::float8,
        'found_age_seconds', greatest(extract(epoch from now() - found_at), 0)::float8)
    from outdex.audits a where build = build_id
$$;

-- Whether a daemon that writes to this store is connected to it. A pooler may hide that.
create or replace function outdex.has_worker() returns boolean language sql as $$
    select exists (select from pg_stat_activity
                   where datname = current_database() and application_name in ('outdex worker', 'outdex maintenance'))
$$;

-- The store's indexes, by name. `complete_to` gives each source's time, or null until the index is complete for that
-- source. The definition and the progress are the newest build's.
create or replace function outdex.indexes_health() returns json language plpgsql as $$
begin
    return (
        select coalesce(json_object_agg(i.name, json_build_object(
            'state', i.state, 'rebuilding', i.rebuilding, 'table', i.source_table, 'topic', i.topic,
            'problem', case when i.state = 'invalid' then (
                select outdex.shown_problem(problem) from outdex.build_states where id = newest.id) end,
            'definition', newest.definition - 'inputs',
            'recent_error', (select outdex.unless_observer(min(message)) from outdex.build_errors
                             where build in (live.id, newest.id) and not is_lock and met_at > now() - interval '15 s'),
            'is_locked', exists (select from outdex.build_errors where build = live.id and stage = '@STAGE_WORKER@'
                                 and is_lock and met_at > now() - interval '15 s'),
            'idle_seconds', (select extract(epoch from now() - max(moved_at))::float8 from outdex.progress
                             where build = live.id),
            'complete_to', f.complete_to,
            'duplicate_keys', case when live.built and live.definition ? 'unique'
                                   then (select count(*) from outdex.duplicate_keys where build = live.id) end,
            'export', case when i.name in (select index from outdex.exports) then outdex.export_state(i.name) end,
            'audit', outdex.audit_health(live.id),
            'build', case when not (newest.built and f.is_complete) or live.id <> newest.id or f.is_refilling
                          then outdex.build_progress(newest.id) end,
            -- Of the sources that the build still needs, the source that has gone longest without getting further.
            'stall', case when live.id <> newest.id or not f.is_complete then (
                select json_build_object('source', source, 'seconds', extract(epoch from now() - advanced_at)::float8)
                from outdex.build_source_states s join outdex.build_sources using (build, source)
                where build = newest.id and not s.is_complete
                order by advanced_at, source limit 1) end) order by i.name), '{}')
        from outdex.indexes i
        join outdex.builds live on live.index = i.name and live.live
        join outdex.builds newest on newest.index = i.name and newest.live <> i.rebuilding,
        lateral (select json_object_agg(source, case when live.built and is_complete then complete_to end
                                        order by source) as complete_to,
                        bool_or(resync_total is not null) as is_refilling, bool_and(is_complete) as is_complete
                 from outdex.build_source_states where build = live.id) f);
end $$;

create or replace function outdex.store_health() returns json language plpgsql security definer
set search_path = pg_catalog, pg_temp as $$
begin
    return json_build_object('indexes', outdex.indexes_health(), 'has_worker', outdex.has_worker());
end $$;

-- Counts dead letters, as [{index, sqlstate, record_limit, count}]. The error's text stays in the store, since it may
-- quote a row.
create or replace function outdex.store_counts() returns json language plpgsql security definer
set search_path = pg_catalog, pg_temp as $$
begin
    return (select coalesce(json_agg(counted order by count desc, sqlstate), '[]') from (
        select index, sqlstate, count(*),
               case sqlstate when '54000'
                    then substring(error from '^@RECORD_TOO_LARGE@ (\d{1,15}) ')::bigint end as record_limit
        from outdex.dead_letters group by 1, 2, 4) counted);
end $$;

-- The locks that work on this store is waiting for. sql/queries/blockers.sql describes the columns.
create or replace function outdex.store_waits()
returns table (reason text, name text, target text, mode text, waiter int) language plpgsql security definer
set search_path = pg_catalog, pg_temp as $$
begin
    return query
    -- A swap waits for readers too. A worker waits only for what locks the table or its rows.
    select case when e.stage = '@STAGE_WORKER@' then 'worker' else 'swap' end, c.index, outdex.lock_target(r),
           case when e.stage = '@STAGE_WORKER@' then 'ExclusiveLock' else 'AccessExclusiveLock' end, null::int
    from outdex.build_errors e join outdex.builds failed on failed.id = e.build
    join outdex.builds c on c.index = failed.index, to_regclass(outdex.table_of(c)) root, lateral (
        select root::oid union all select inhrelid from pg_inherits where inhparent = root) needed (r)
    where e.is_lock and e.met_at > now() - interval '15 s'
    union all
    select 'swap', c.index, 'virtualxid ' || reader, 'ShareLock', null
    from outdex.builds c, unnest(c.older_readers) reader;
end $$;
