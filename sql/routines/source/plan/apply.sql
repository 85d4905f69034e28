-- The steps of `apply` and `uninstall` that add, change and remove tables. Touches outdex.tables.
--
-- A step returns null if it had nothing to do, and otherwise {change, cost?, statements} for the report. A step
-- that returns {again: true} is run again in a new transaction.

-- The step for a table of the file. `wanted` is the JSON of its planned spec, with two more members:
--   kept          see outdex.keep_columns()
--   is_rejoining  the source is being added to indexes that exist. It may have been retired from them before, and its
--                 rows erased from the topic
create or replace function outdex.apply_table(table_name text, wanted jsonb) returns jsonb language plpgsql as $$
declare
    the_table int := (select id from outdex.tables where name = table_name);
    new_spec outdex.spec := outdex.spec_from_json(wanted);
    outcome jsonb;
begin
    -- The file may have taken a renamed column's new name. A live build then still reads it under the former name.
    new_spec.renamed := nullif(coalesce((
        select jsonb_object_agg(key, value) from outdex.tables, jsonb_each_text((spec).renamed)
        where id = the_table and wanted->'kept'->'columns' ? key and value = any (new_spec.columns)), '{}')
        || coalesce(new_spec.renamed, '{}'), '{}');
    perform outdex.save_traces(table_name, wanted->'traces') where wanted->'traces' <> '[]';
    -- What functions were seen to read for other SQL says nothing of the new SQL.
    delete from outdex.seen_reads r using outdex.tables t
    where t.id = the_table and r.table_name = t.name and not (wanted->'derive') @> (t.spec).derive;
    outcome := outdex.define_table(table_name, new_spec, outdex.shared_types_from_json(wanted));
    perform outdex.keep_columns(table_name, wanted->'kept');
    perform outdex.request_refill(the_table, 'the source has joined its indexes') where wanted ? 'is_rejoining';
    return outcome;
end $$;

-- For `apply --check`. Null if the change costs nothing.
create or replace function outdex.cost_of_change(spec outdex.spec, needs_refill boolean, needs_lock boolean)
returns text language plpgsql stable as $$
begin
    return (
        select nullif(concat_ws('; ', case when needs_refill then 'a resync of ' || (
            select case when sum(estimate) > 0 then format('about %s rows', sum(estimate)) else 'all rows' end
            from (select relation from outdex.matching_tables(spec) where spec.has_tenants
                  union all
                  select outdex.relation_of(spec) where not spec.has_tenants) t,
                 outdex.family_of(relation) member join pg_class c on c.oid = member,
                 greatest(reltuples::bigint, pg_stat_get_live_tuples(member)) estimate
            where relkind = 'r') end, case when needs_lock then 'blocks its writers for a moment' end), ''));
end $$;

-- Makes a table's capture match a spec. Only a pattern needs `shared_types`.
create or replace function outdex.define_table(table_name text, new_spec outdex.spec,
                                               shared_types outdex.published_column[]) returns jsonb
language plpgsql as $$
declare
    inspected outdex.layout;
    known outdex.tables;
begin
    new_spec.columns := array(select distinct name collate "C" from unnest(new_spec.columns) name order by 1);
    inspected := case when new_spec.has_tenants then outdex.pattern_layout(new_spec, shared_types)
                      else outdex.inspect_table(new_spec) end;
    if not exists (select from outdex.tables where name = table_name) then
        insert into outdex.tables (name, spec, log)
        values (table_name, new_spec, outdex.microseconds(clock_timestamp())) returning * into known;
        return jsonb_build_object('change', 'capture', 'cost', outdex.cost_of_change(new_spec, true, true),
                                  'statements', outdex.adopt_layout(known.id, inspected, 'the table is new'));
    end if;

    perform outdex.follow_table(id) from outdex.tables where name = table_name;
    select * into known from outdex.tables where name = table_name;
    if known.spec <> new_spec or known.layout <> inspected then
        return outdex.redefine_table(known, new_spec, inspected);
    end if;

    -- The user may have mended a tenant in a way that no stamp shows.
    update outdex.tenants set due_since = now()
    where table_id = known.id and coalesce(problem, fault) is not null and due_since is null;
    perform outdex.bump_generation('source') where found;
    if outdex.has_outdated_triggers(known) then
        return jsonb_build_object('change', 'renew the triggers of',
                                  'cost', outdex.cost_of_change(new_spec, false, true),
                                  'statements', outdex.adopt_layout(known.id, inspected));
    end if;
    return case when outdex.has_outdated_function(known) then jsonb_build_object(
        'change', 'renew the trigger functions of',
        'statements', outdex.run_statements(
            outdex.trigger_statements(known.id, known.capture_id, inspected.captures, functions_only => true))) end;
end $$;

-- Whether records that were published under the known spec may be wrong under the new one. Adding or removing columns
-- leaves them right.
create or replace function outdex.invalidates_records(known outdex.tables, new_spec outdex.spec, staying text[])
returns boolean language sql immutable as $$
    select (known.layout).problem is not null
        or (old.schema_name, old.table_name, old.has_tenants, old.identity, old.topic, old.topic_partitions)
           is distinct from (new_spec.schema_name, new_spec.table_name, new_spec.has_tenants, new_spec.identity,
                             new_spec.topic, new_spec.topic_partitions)
        or exists (select from unnest(staying) name where old.derive->name is distinct from new_spec.derive->name)
    from unnest(array[known.spec]) old
$$;

-- Gives a table a spec or a layout that differs from the known one, and requests the refill that this needs.
create or replace function outdex.redefine_table(known outdex.tables, new_spec outdex.spec, inspected outdex.layout)
returns jsonb language plpgsql as $$
declare
    published text[] := array(select name from unnest((known.layout).columns) where type is not null);
    wanted text[] := array(select name from unnest(inspected.columns) where type is not null);
    added text[] := array(select name from unnest(wanted) name where name <> all (published));
    is_redefined boolean := outdex.invalidates_records(
        known, new_spec, array(select unnest(wanted) intersect select unnest(published)))
        or not outdex.watches_still_serve(known.layout, inspected)
        -- `renamed` now leads to other columns.
        or (known.spec).renamed is distinct from new_spec.renamed and exists (
            select from unnest((known.layout).columns) was join unnest(inspected.columns) present using (name)
            where was.sql is distinct from present.sql);
    changes_columns boolean := added <> '{}' or not (new_spec.columns || new_spec.identity) @> (known.spec).columns;
    keeps_triggers boolean := not is_redefined and added = '{}'
                              and cardinality(inspected.captures) = cardinality((known.layout).captures)
                              and not outdex.has_outdated_triggers(known);
    change text := case when is_redefined then 'redefine the capture of'
                        when added <> '{}' then format('also publish %s of', array_to_string(added, ', '))
                        when (known.layout).is_wal <> inspected.is_wal then 'switch the capture of'
                        when known.spec = new_spec then 'renew the capture of'
                        when (known.spec).excluded_schemas is distinct from new_spec.excluded_schemas
                            then 'update the excluded schemas of'
                        when (known.spec).renamed is distinct from new_spec.renamed
                            then 'update the renamed columns of'
                        else 'narrow the capture of' end;
begin
    update outdex.tables set spec = new_spec where id = known.id;
    -- Marks need not wait for these: the builds in service read none of the columns that come or go. A column that goes
    -- needs a refill because the topic and the dead letters still hold its values.
    if changes_columns then
        perform outdex.request_refill(known.id, 'its published columns have changed', marks_wait => false,
                                      new_columns => added);
    end if;
    return jsonb_build_object(
        'change', change, 'cost', outdex.cost_of_change(
            new_spec, is_redefined or changes_columns, not keeps_triggers or (known.layout).is_wal <> inspected.is_wal),
        'statements', outdex.adopt_layout(
            known.id, inspected, case when is_redefined then 'its definition has changed' end,
            takes_new_ids => is_redefined, functions_only => keeps_triggers));
end $$;

-- The step for a table that is no longer in the file, but that an index still reads. It keeps its spec, and follows the
-- file's way of capture.
create or replace function outdex.switch_capture(table_name text) returns jsonb language plpgsql as $$
declare
    known outdex.tables;
    switched outdex.layout;
begin
    perform outdex.follow_table(id) from outdex.tables where name = table_name;
    select * into known from outdex.tables where name = table_name;
    if not (known.spec).has_tenants then
        return outdex.define_table(table_name, known.spec, null);
    elsif (known.layout).is_wal <> outdex.uses_wal() then
        switched := known.layout;
        switched.is_wal := outdex.uses_wal();
        return jsonb_build_object('change', 'switch the capture of',
                                  'statements', outdex.adopt_layout(known.id, switched));
    end if;
    return null;
end $$;

-- The last step of `apply`. In short transactions, it gives partitions their TRUNCATE triggers, and drops the triggers
-- that are no longer wanted. What it cannot lock at once is left to the relay.
create or replace function outdex.finish_triggers() returns jsonb language plpgsql as $$
declare
    known record;
    lacking bigint;
begin
    if outdex.is_dry_run() then
        return null;
    elsif outdex.drop_retired_triggers() then
        return '{"again": true}';
    end if;
    for known in select id, (spec).has_tenants, outdex.trigger_captures(layout) as captures from outdex.tables
                 where (spec).has_tenants or (layout).has_partitions order by id loop
        continue when outdex.is_restore_connected();
        if known.has_tenants then
            continue when not outdex.shed_strays(known.id);
            return '{"again": true}';
        end if;
        lacking := (select count(*) from outdex.truncate_trigger_statements(known.id, known.captures));
        continue when lacking = 0;
        perform outdex.tend_triggers(known.id);
        if (select count(*) from outdex.truncate_trigger_statements(known.id, known.captures)) < lacking then
            return '{"again": true}';
        end if;
    end loop;
    -- Until the fingerprint has those triggers, a mere rewrite of a partition would count as a loss of its rows.
    perform outdex.follow_table(id) from outdex.tables where (layout).has_partitions and not (layout).is_wal;
    return null;
end $$;

-- The step that comes before a pattern is dropped. One transaction could not lock the tables of all its tenants, so
-- this drops their triggers a few at a time. What it cannot lock at once is left to outdex.drop_table(), which waits.
create or replace function outdex.shed_tenants(table_name text) returns jsonb language plpgsql as $$
declare
    the_table int := (select id from outdex.tables where name = table_name and (spec).has_tenants);
begin
    update outdex.tables set layout.problem = E'the table is being removed.\nRun `outdex apply`'
    where id = the_table and (layout).problem is null;
    perform outdex.bump_generation('source') where found;
    delete from outdex.tenants where table_id = the_table;
    return jsonb_build_object('again', outdex.shed_strays(the_table));
end $$;

create or replace function outdex.drop_table(table_name text) returns jsonb language plpgsql as $$
declare
    the_table int := (select id from outdex.tables where name = table_name);
    statements text[];
begin
    if the_table is null then
        return null;
    end if;
    perform outdex.bump_generation('source');
    statements := outdex.install_captures(the_table, 0, outdex.empty_layout(), false);
    delete from outdex.tables where id = the_table;
    delete from outdex.traces t where t.table_name = drop_table.table_name;
    delete from outdex.seen_reads r where r.table_name = drop_table.table_name;
    return jsonb_build_object('change', 'stop capturing', 'statements', statements);
end $$;

-- For `uninstall`: takes one short step towards having no triggers on partitions. Tells whether there is more to do.
create or replace function outdex.drop_next_partitioned_table() returns boolean language plpgsql as $$
begin
    if outdex.drop_retired_triggers() then
        return true;
    end if;
    perform outdex.drop_table(name)
    from (select name from outdex.tables where (layout).has_partitions and not (layout).is_wal limit 1) next;
    return found;
end $$;
