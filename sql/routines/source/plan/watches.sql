-- Works out which tables a layout must watch, and how to find the rows that a change to each touches. Start reading at
-- outdex.with_watches().
--
-- Where a join has been traced, the trace's queries find the rows. Elsewhere the file's `watch` does, if it has one for
-- the table. Otherwise a change causes a refill.

-- One way in which a derived column depends on a table. The middle members are as joins/trace.h describes them.
create type outdex.table_use as (
    relation oid,
    compared text[],
    noted text[],
    queries jsonb,
    refills text[],
    obstacle text,      -- why `refills` is not empty
    awaits_trace boolean
);

-- `report` is from outdex.inspect_derive(), with the members `request` and `trace` added.
create or replace function outdex.table_uses(name text, report jsonb) returns setof outdex.table_use
language sql stable as $$
    with used as (select * from outdex.tables_among(outdex.uses_in(report)))
    select relation, coalesce(columns, outdex.column_names(relation)), '{}'::text[], '[]'::jsonb, '{true}'::text[],
           format('derive %s reads it through the function %s', name, via::regproc), false
    from used where via is not null
    union all
    select relation, outdex.columns_read(array[report], relation), outdex.texts(traced->'noted'),
           coalesce(traced->'queries', '[]'),
           case when traced is null then '{true}' else outdex.texts(traced->'refills') end,
           case when traced->'unnoted' <> '[]' then coalesce(
                    outdex.obstacle_to_noting(relation, outdex.texts(traced->'unnoted')),
                    format('derive %s joins it by a virtual column', name))
                when report->'trace' ? 'obstacle'
                    then format('derive %s cannot be traced: %s', name, report->'trace'->>'obstacle')
                when traced is null or traced->'refills' <> '[]'
                    then format('derive %s has no join conditions that lead from it to the indexed row', name) end,
           report->'request' <> 'null' and report->'trace' = 'null'
    from used, jsonb_extract_path(report, 'trace', 'tables', (outdex.traced_name(relation)).sql_name) traced
    -- The report also lists the tables that are read only through a function.
    where via is null and (traced is not null or not exists (
        select from used u where u.relation = used.relation and u.via is not null and report->'trace' ? 'tables'))
$$;

-- The B-trees that a trace's queries need. `relations` are those that the queries may name.
create or replace function outdex.lookups_of(queries jsonb[], relations oid[]) returns outdex.lookup[]
language sql stable as $$
    select array(select distinct row(relation, outdex.texts(lookup->'keys'), lookup->>'predicate')::outdex.lookup
                 from unnest(queries) query, jsonb_array_elements(query->'lookups') lookup, unnest(relations) relation
                 where lookup->>'table' = (outdex.traced_name(relation)).sql_name
                   and not (query->'is_for_null')::boolean order by 1)
$$;

-- The position for a watched table's capture. A table keeps the one that it has in the stored layout, so that its
-- changes in the outbox keep their meaning. Tenants must agree on the position of a table that they share, and disagree
-- where they note other columns of it, so they start from a hash of both.
create or replace function outdex.position_for(spec outdex.spec, layout outdex.layout, target oid, description text)
returns int language sql stable as $$
    with stored as (select c.position, c.relation from outdex.tables t, unnest((t.layout).captures) c
                    where name = outdex.name_of(position_for.spec) and not (position_for.spec).is_tenant)
    select place from generate_series(1, @CAPTURE_IDS_PER_TABLE@ - 1) place
    where place not in (select position from unnest(layout.captures))
    order by (place, target) in (table stored) desc, place in (select position from stored),
             case when spec.is_tenant then md5(place || description) end collate "C", place
    limit 1
$$;

-- Returns the layout with one more table in `watched` and `captures`.
create or replace function outdex.add_watch(spec outdex.spec, layout outdex.layout, target oid,
                                            all_uses outdex.table_use[]) returns outdex.layout language plpgsql as $$
declare
    uses outdex.table_use[] := array(select u from unnest(all_uses) u where relation = target);
    traced jsonb[] := array(select distinct jsonb_array_elements(queries) from unnest(uses) order by 1);
    noted text[] := array(select unnest(u.noted) from unnest(uses) u);
    watched outdex.watched_table;
    declared outdex.watch;
    report jsonb;
begin
    select nspname, relname into watched.schema_name, watched.table_name
    from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid = target;
    watched.traced_sql := array(select distinct query->>'sql' from unnest(traced) query order by 1);
    watched.refill_conditions := array(select distinct unnest(refills) from unnest(uses) order by 1);
    watched.obstacle := (select min(obstacle) from unnest(uses) where refills <> '{}');
    watched.lookups := outdex.lookups_of(
        traced, outdex.relation_of(spec)::oid || array(select distinct relation from unnest(all_uses)));

    -- A `watch` that misses rows must not stand in for a trace that is on its way. One that has broken costs refills.
    select * into declared from unnest(spec.watches) w
    where (w.schema_name, w.table_name) = (watched.schema_name, watched.table_name) and watched.obstacle is not null
      and not exists (select from unnest(uses) where awaits_trace);
    if found then
        report := outdex.inspect_watch(spec, declared);
    end if;
    if not report ? 'fault' then
        watched.declared_sql := outdex.watch_sql(spec, declared.sql);
        watched.refill_conditions := '{}';
        noted := noted || outdex.texts(report->'noted');
    end if;

    noted := array(select distinct name collate "C" from unnest(noted) name order by 1);
    watched.position := outdex.position_for(spec, layout, target, (outdex.traced_name(target)).sql_name || noted::text);
    watched.query := outdex.watch_query(spec, target, noted, watched);
    layout.watched := layout.watched || watched;
    layout.captures := layout.captures || row(
        watched.position, target, outdex.key_columns_of(spec, noted),
        outdex.without_repeats(outdex.key_columns_of(spec, noted)
                               || array(select distinct unnest(compared) from unnest(uses) order by 1)),
        null, null, null, null)::outdex.capture;
    return layout;
end $$;

-- Given a layout that has only the indexed table's capture, adds the tables that the derived columns read. `reports`
-- has those of outdex.inspect_derive(), each with the column's `name`.
create or replace function outdex.with_watches(spec outdex.spec, layout outdex.layout, reports jsonb[])
returns outdex.layout language plpgsql as $$
declare
    spec_name text := outdex.table_name_of(spec);
    uses outdex.table_use[] := '{}';
    report jsonb;
    request jsonb;
    target oid;
begin
    foreach report in array reports loop
        request := outdex.trace_request(spec, report);
        layout.traces := array_remove(layout.traces || md5(request::text), null);
        report := report || jsonb_build_object(
            'request', request, 'trace', case when request is not null then outdex.find_trace(spec_name, request) end);
        uses := uses || array(select u from outdex.table_uses(report->>'name', report) u);
    end loop;
    uses := uses || array(
        select row(relation, outdex.column_names(relation), '{}', '[]', '{true}',
                   format('the function %s builds SQL as it runs, and may read it', reader), false)::outdex.table_use
        from (select min(d.id)::regproc from unnest(reports) r, unnest(outdex.uses_in(r)) d
              where (d.kind, d.name) = ('dynamic', 'execute')) f (reader),
             (select distinct relation from unnest(uses)) used
        where reader is not null);
    layout.trace_state := outdex.state_of_traces(spec_name, layout.traces);
    if (select count(distinct relation) from unnest(uses)) >= @CAPTURE_IDS_PER_TABLE@ then
        return outdex.failed_layout(format(E'the derived columns of table %s read more than %s tables.\nUse fewer',
                                           spec_name, @CAPTURE_IDS_PER_TABLE@ - 1));
    end if;

    for target in select c.oid from pg_class c, outdex.traced_name(c.oid) n
                  where c.oid = any (array(select relation from unnest(uses)))
                  order by n.sql_name collate "C" loop
        perform outdex.take_locks(array[target::regclass], 'access share');
        layout := outdex.add_watch(spec, layout, target, uses);
    end loop;
    return layout;
end $$;

-- Whether the changes that were noted and followed under the `old` layout are all that the `new` one needs. They are
-- not if a watched table's keys change their form or position, or if the `watch` that was relied on has changed.
create or replace function outdex.watches_still_serve(old outdex.layout, new outdex.layout) returns boolean
language sql immutable as $$
    select not exists (
        select from unnest(old.captures) o join unnest(old.watched) was using (position)
        join (unnest(new.captures) n join unnest(new.watched) present using (position)) on n.relation = o.relation
        where (o.position, o.noted) <> (n.position, n.noted) or was.declared_sql <> coalesce(present.declared_sql, ''))
$$;
