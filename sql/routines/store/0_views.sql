-- The views that say how far each index has come. Other routines use them, so this file is loaded first.
--
-- Each view sums up the one before: marks (per lane), build_source_states (per source), build_states (per build), and
-- the documented view `indexes`.
--
-- CREATE OR REPLACE VIEW can only add columns at the end, and users' views may depend on ours. So each view names its
-- columns. A `*` would shift them as soon as a migration added a column to a table.

create or replace function outdex.table_of(build outdex.builds) returns text language plpgsql immutable as $$
begin
    return format('%I.%I', build.definition->>'schema', build.relation);
end $$;

-- One row for each build, source and lane, with what the last mark there said. indexer/high_water.h explains the stored
-- members. The columns that need more than that:
--
--   snapshot     the transactions whose changes the build has. It is null until the store has run the sweep that the
--                mark needs, since until then the build still has entries of deleted rows
--   as_of        a version that the source gave out before it took that snapshot. Tokens are judged by this
--   complete_to  the source's time at that snapshot. A clock can be set back, so this serves to show lag
--   awaits_mark  the table is idle, and its source's heartbeat speaks only for lanes that have its last mark. This
--                lane lacks that mark, so maintenance asks the source for a new one
--   wider        {column: type}, if all that is wrong is that the source has widened those columns; see widening.sql
--   left_out     {tenant: true}. For these tenants only `whole_snapshot`, `whole_as_of` and `whole_time` hold
--
-- An idle table gets no marks. Its source's heartbeat then gives the snapshot, the version and the time instead.
create or replace view outdex.marks as
select f.build, f.source, lane, m.version, m.newest, m.floor, m.sweep, m.sent, m.problem, m.resync_done, m.resync_total,
       case when m.needs <= f.swept then coalesce(beat.snapshot, m.snapshot) end as snapshot,
       case when m.needs <= f.swept then coalesce(beat.time, m.time)
            when m.earlier_needs <= f.swept then m.earlier_time end as complete_to,
       case when m.needs <= f.swept then coalesce(beat.as_of, m.as_of, m.time)
            when m.earlier_needs <= f.swept then coalesce(m.earlier_as_of, m.earlier_time) end as as_of,
       coalesce(v.since > coalesce(m.covered, 0) or v.since is not null and m.lost, false) as awaits_mark,
       m.wider, m.rows_done, m.rows_total, m.rows_since, m.lineage, m.lineage_since, m.left_out,
       case when m.needs <= f.swept then m.whole_snapshot end as whole_snapshot, m.whole_as_of, m.whole_time
from outdex.build_sources f
left join lateral (
    select v.*, h as latest
    from (select h from outdex.heartbeats h where source = f.source order by version desc limit 1) newest,
         outdex.heartbeat_tables v
    where v.source = f.source and source_table = (select definition->>'table' from outdex.builds where id = f.build)
    offset 0) v on true
cross join unnest(f.lanes) l (lane)
left join lateral (select marks from outdex.progress p where p.build = f.build and p.lane = l.lane
                   order by serial desc limit 1) p on true
cross join jsonb_to_record(coalesce(p.marks->f.source, '{}')) m (
    version bigint, newest bigint, floor bigint, sweep bigint, sent bigint, problem text, resync_done bigint,
    resync_total bigint, snapshot text, "time" bigint, needs bigint, earlier_time bigint, earlier_needs bigint,
    as_of bigint, earlier_as_of bigint, covered bigint, lineage text, lost boolean, wider jsonb, rows_done bigint,
    rows_total bigint, rows_since bigint, lineage_since bigint, left_out jsonb, whole_snapshot text, whole_as_of bigint,
    whole_time bigint)
left join lateral (
    select (h).snapshot, (h).time, (h).as_of
    from (select case when m.covered >= v.since then v.latest
                      when m.covered >= v.earlier_since then v.earlier end) chosen (h)
    where (h).version > m.covered and (h).lineage = m.lineage offset 0) beat on true
where not f.retired;

-- One row for each build and source. The build has come only as far as its slowest lane. `whole_to` is the time up to
-- which it is complete for all tenants, and is null unless a tenant is left out.
create or replace view outdex.build_source_states as
select f.build, f.source, f.lanes, f.has_history, f.since, f.swept, f.retired,
       m.complete_to, m.version, m.sweep, m.floor, m.heard_at, m.problem, m.resync_done, m.resync_total,
       m.is_complete, m.awaits_mark, m.is_outgrown, m.whole_to
from outdex.build_sources f, lateral (
    select case when count(complete_to) = count(*) then min(complete_to) end as complete_to,
           min(coalesce(version, 0)) as version, min(coalesce(sweep, 0)) as sweep, max(floor) as floor,
           max(sent) as heard_at, max(problem) filter (where version > f.since) as problem,
           max(resync_done) as resync_done, max(resync_total) as resync_total,
           bool_and(coalesce(as_of >= f.since, false)) as is_complete, bool_or(awaits_mark) as awaits_mark,
           bool_or(wider is not null) as is_outgrown,
           min(coalesce(whole_time, 0)) filter (where left_out is not null) as whole_to
    from outdex.marks where build = f.build and source = f.source) m
where not f.retired;

-- One row for each build. It is `complete` once it has every row that its sources had when it was asked for.
create or replace view outdex.build_states as
select c.id, c.index, c.definition, c.live, c.relation, c.keyed, c.built, c.older_readers, c.created_at,
       s.complete, s.complete_to, s.problem,
       (select min(message) from outdex.build_errors
        where build = c.id and not is_lock and met_at > now() - interval '15 s') as recent_error,
       s.is_outgrown, s.whole_to
from outdex.builds c, lateral (
    select coalesce(bool_and(is_complete), false) as complete,
           case when count(complete_to) = count(*) then min(complete_to) end as complete_to,
           min(format('source %s: ', source) || problem) filter (where not is_outgrown) as problem,
           bool_or(is_outgrown) as is_outgrown, min(whole_to) as whole_to
    from outdex.build_source_states where build = c.id) s;

-- For users; see docs/commands.md.
create or replace view outdex.indexes as
select live.index as name,
       case when (case when next.id is null then live.problem else next.problem end) is not null then 'invalid'
            when live.built and live.complete and live.problem is null and live.is_outgrown is not true
                 and coalesce(next.definition = live.definition, true) then 'ready'
            else 'building' end as state,
       to_timestamp(0) + case when live.whole_to < live.complete_to then nullif(live.whole_to, 0)
                              else live.complete_to end * interval '1 microsecond' as complete_to,
       -- Any role may read this view, and the relay's error may quote a row, as a dead letter does.
       (select case when has_table_privilege('outdex.dead_letter_records', 'select') then cause
                    else regexp_replace(cause, '(the relay cannot follow).*', '\1 its table; see `outdex status`') end
        from replace(case when next.id is null then live.problem else next.problem end, E'\n', ' ') cause) as problem,
       next.id is not null as rebuilding,
       live.definition->>'table' as source_table,
       coalesce(next.definition, live.definition)->>'topic' as topic
from outdex.build_states live
left join outdex.build_states next on next.index = live.index and not next.live
where live.live;

-- The dead letters of the live builds, and the entities that their exports could not send.
create or replace view outdex.all_dead_letters as
select c.index, p.source, p.digest, p.id, p.identity, p.version, p.sqlstate, p.error, p.key, p.value, p.kafka_partition,
       p.kafka_offset, p.parked_at, null::text as export
from outdex.dead_letter_records p join outdex.builds c on c.id = p.build where c.live
union all
select e.index, (n.body->>'_source') collate "C", digest,
       ('x' || left(md5(concat_ws(':', e.index, digest)), 12))::bit(48)::bigint,
       i.identity, 0, '@SQLSTATE_NOT_EXPORTED@', format('export %s: %s', e.target, n.error),
       convert_to((i.identity || jsonb_build_object('_source', n.body->'_source'))::text, 'UTF8'),
       convert_to(n.body::text, 'UTF8'), null, null, n.parked_at, e.target
from outdex.exports e
join outdex.entities n on n.export = e.id
join outdex.builds c on c.index = e.index and c.live,
     cast(md5(partition_key || ' ' || row_key) as uuid) digest,
     lateral (select jsonb_object_agg(part, n.body->part)
              from jsonb_array_elements_text(c.definition->'identity') part) i (identity)
where n.parked_at is not null;

-- For users; see docs/commands.md.
create or replace view outdex.dead_letters as
select id, index, nullif(source, '') collate "default" as source, identity, error collate "default" as error,
       sqlstate, parked_at, nullif(version, 0) as version, key, value, kafka_partition, kafka_offset, export
from outdex.all_dead_letters;
