-- A store's indexes, by name, for `status`; see monitor/reading.c. `complete_to` gives each source's time, or null
-- until the index is complete for that source. The definition and the progress are the newest build's. No index table
-- is read, so a lock on one does not hold this up.
select coalesce(json_object_agg(i.name, json_build_object(
    'state', i.state, 'problem', i.problem, 'rebuilding', i.rebuilding, 'table', i.source_table, 'topic', i.topic,
    'definition', newest.definition - 'inputs',
    'recent_error', (select min(message) from outdex.build_errors
                where build in (live.id, newest.id) and met_at > now() - interval '15 s'),
    'complete_to', f.complete_to,
    'duplicate_keys', case when live.built and live.definition ? 'unique'
                           then (select count(*) from outdex.duplicate_keys where build = live.id) end,
    'export', case when i.name in (select index from outdex.exports) then outdex.export_state(i.name) end,
    'audit', (select json_build_object(
                  'completed_at', case when outdex.unmended_rows(a) = 0
                    then extract(epoch from completed_at)::float8 end,
                  'mended', mended + mending, 'unmended', outdex.unmended_rows(a),
                  'age_seconds',
                  greatest(extract(epoch from now() - coalesce(completed_at, a.created_at)), 0)::float8)
              from outdex.audits a where build = live.id),
    'build', case when not (newest.built and f.is_complete) or live.id <> newest.id or f.is_refilling
                  then outdex.build_progress(newest.id) end,
    -- Of the sources that the build still needs, the one that has gone longest without getting further.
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
         from outdex.build_source_states where build = live.id) f
