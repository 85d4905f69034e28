-- What the relay reads about its tables, and the versions that it takes.

-- All that outbox/publish/tables.c needs to know. The relay reads it again whenever the generation has changed.
create or replace function outdex.relay_state() returns json language sql stable as $$
    select json_build_object(
        'generation', (select generation from outdex.installation where part = 'source'),
        'acknowledged_version', (select last_value from outdex.acknowledged_version),
        'tables', array(
            select jsonb_build_object(
                'id', id, 'name', name, 'capture_id', capture_id, 'log', log, 'spec', outdex.spec_to_json(spec),
                'problem', (layout).problem, 'columns', (layout).columns,
                'queries', (layout).queries, 'watch_sql', outdex.runnable_watches(t),
                'open_traces', outdex.open_traces(name),
                'has_refilling_watches', (spec).has_tenants or not outdex.may_run_watches(name, layout)
                    or exists (select from unnest((layout).watched) where refill_conditions <> '{}'),
                'definitions', case when (spec).derive <> '{}' then concat((layout).definitions, (
                    select md5(string_agg(inspection, '' order by schema)) from outdex.tenants
                    where table_id = id)) end,
                'types', outdex.describe_types(array(select type from unnest((layout).columns) where type is not null))
                         || case when (spec).store_sql = '{}' then '{}' else outdex.describe_definitions(
                                outdex.dependencies_of_store_sql((spec).store_sql, 'source')) end,
                'has_partitions', (layout).has_partitions, 'has_kept_columns', kept_columns <> '{}',
                'has_due_tenants', outdex.has_due_tenants(id), 'left_out', outdex.left_out(id),
                'has_trigger_work', (spec).has_tenants or exists (
                    select from outdex.truncate_trigger_statements(id, outdex.trigger_captures(layout))),
                'idle_since', (select since from outdex.idle_tables i where i.name = t.name),
                'refills', outdex.refill_state(id))
            from outdex.tables t order by id))
$$;

create or replace function outdex.lock_versions() returns void language plpgsql set lock_timeout = '10s' as $$
begin
    perform pg_advisory_xact_lock('outdex.last_version'::regclass::int, 0);
end $$;

-- Returns the first of `wanted` new versions, which are all above `above`.
--
-- The relay calls this after the snapshot in which it reads the rows, so a relay that has lost its lease gets no
-- version above its successor's. The commit is synchronous, which also makes durable whatever those reads saw. So
-- nothing is published that the source could still lose in a crash.
create or replace function outdex.reserve_versions(epoch bigint, wanted int, above bigint) returns bigint
language plpgsql as $$
declare
    first bigint;
begin
    perform outdex.lock_versions();
    perform outdex.check_lease('relay', epoch);
    select greatest(last_value + 1, above + 1, outdex.microseconds(clock_timestamp())) into first
    from outdex.last_version;
    perform setval('outdex.last_version', first + wanted - 1);
    return first;
end $$;

-- Records which tables are idle, and so get no marks. `idle` is {table: the version of its last mark}. The next relay
-- then knows which version to expect in the sink for each.
create or replace function outdex.note_idle_tables(epoch bigint, idle jsonb) returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
    select outdex.check_lease('relay', epoch);
    delete from outdex.idle_tables where (idle->name)::bigint is distinct from since;
    insert into outdex.idle_tables select key, value::bigint from jsonb_each_text(idle) on conflict do nothing;
$$;
