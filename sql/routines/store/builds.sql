-- Creating and dropping the builds of an index. Touches the index tables, outdex.builds, outdex.build_sources and
-- outdex.progress.
--
-- A build is one table of entries. An index has a live build, which serves lookups under the index's name. During a
-- rebuild it also has a next build, which swap.sql puts in the live build's place once it is loaded.

-- SQL for the key's columns, as CREATE INDEX and ORDER BY take them.
create or replace function outdex.key_order(definition jsonb) returns text language sql immutable as $$
    select string_agg(quote_ident(name) || case when is_descending then ' desc' else '' end, ', ' order by place)
    from outdex.key_columns(definition)
$$;

create or replace function outdex.key_statement(build outdex.builds) returns text language sql immutable as $$
    select format('create index %I on %s (%s)', format('_outdex_%s_key', build.id), outdex.table_of(build),
                  outdex.key_order(build.definition))
$$;

create or replace function outdex.table_creation(definition jsonb, target text) returns text language sql stable as $$
    select format('create table %s (%s, _source text not null, _version bigint not null)%s', target,
                  string_agg(concat_ws(' ', quote_ident(name), type, 'collate ' || collation_name,
                                       case when definition->'identity' ? name then 'not null' end),
                             ', ' order by place),
                  case when definition ? 'hash_partitions'
                       then format(' partition by hash (%I)', outdex.first_key_name(definition)) end)
    from outdex.columns_of(definition)
$$;

-- The statements that create a build's table, with its partitions and its B-trees.
create or replace function outdex.table_statements(build outdex.builds) returns text[] language plpgsql stable as $$
declare
    definition jsonb := build.definition;
    target text := outdex.table_of(build);
    modulus int := definition->>'hash_partitions';
    leaves text[] := array(select format('%I.%I', definition->>'schema', format('_outdex_%s_part_%s', build.id, n))
                           from generate_series(0, modulus - 1) n);
    identity text := (select string_agg(concat_ws(' ', quote_ident(name), collated), ', ' order by place)
                      from outdex.identity_parts(definition));
begin
    return outdex.table_creation(definition, target)
        || array(select format('create table %s partition of %s for values with (modulus %s, remainder %s)',
                               leaves[n], target, modulus, n - 1)
                 from generate_subscripts(leaves, 1) n)
        -- Default privileges know nothing of the source's policies and column grants.
        || format('select outdex.revoke_all(%L)', target)
        -- Without a replica identity, deletes would fail in a database that publishes all of its tables.
        || array(select format('alter table %s replica identity full', name) from unnest(target || leaves) name)
        || format('create index %I on %s (%s, _source collate "C")', format('_outdex_%s_identity', build.id), target,
                  identity)
        || array(select outdex.key_statement(build) where build.keyed);
end $$;

create or replace function outdex.grant_to_runners(target text) returns void language sql as $$
    select outdex.run_statements(array(
        select format('grant select, insert, delete on %s to %I', target, role) from outdex.runners
        where role in (select rolname from pg_roles) and to_regclass(target) is not null))
$$;

-- The build is complete for the source once a mark covers the time `since`. With `has_history`, the build reads the
-- topic from its beginning. Without, it starts at the end, and maintenance asks the source for a full refill.
create or replace function outdex.add_build_source(target outdex.builds, source_name text, since bigint,
                                                   has_history boolean) returns void language plpgsql as $$
declare
    has_topic boolean := target.definition ? 'topic';
    new_lanes text[] := array[source_name];
begin
    if has_topic then
        new_lanes := array(select generate_series(0, (target.definition->>'partitions')::int - 1)::text);
    end if;
    insert into outdex.build_sources (build, source, lanes, has_history, since)
    values (target.id, source_name, new_lanes, has_history and has_topic, since);
    insert into outdex.progress (build, lane, next_offset)
    select target.id, new_lane, case when has_history then 0 else -1 end from unnest(new_lanes) new_lane
    where not exists (select from outdex.progress where build = target.id and lane = new_lane);
    perform outdex.bump_generation('store');
end $$;

-- Creates the index's first build, or its next build. `sources` is {source: its present time}. Returns the statements
-- that it ran.
--
-- With a topic, the key's B-tree is created after the load, which is much faster. With no broker that would hold up the
-- relay, so the B-tree is there from the start.
create or replace function outdex.create_build(new_definition jsonb, sources jsonb, has_history boolean) returns text[]
language plpgsql as $$
declare
    serving outdex.builds := (select c from outdex.builds c where index = new_definition->>'name' and live);
    fresh outdex.builds;
    statements text[];
begin
    perform outdex.skip_used_ids();
    insert into outdex.builds (index, definition, live, relation, keyed)
    values (new_definition->>'name', new_definition, serving.id is null, new_definition->>'relation',
            not new_definition ? 'topic')
    returning * into fresh;
    if not fresh.live then
        update outdex.builds set relation = '_outdex_' || id where id = fresh.id returning * into fresh;
    end if;
    statements := outdex.run_statements(outdex.table_statements(fresh));
    perform outdex.grant_to_runners(outdex.table_of(fresh)), outdex.write_claim_statements(fresh);
    perform outdex.add_build_source(fresh, key, value::bigint, has_history) from jsonb_each_text(sources);
    perform outdex.add_further_indexes(fresh);
    perform outdex.carry_additions(serving, fresh)
    where not fresh.live and to_regclass(outdex.table_of(fresh)) is not null;
    return statements;
end $$;

-- {source: the time from which the build must be complete}, in the form that outdex.create_build() takes.
create or replace function outdex.sources_of(build_id int) returns jsonb language sql stable as $$
    select coalesce(jsonb_object_agg(source, since), '{}') from outdex.build_sources
    where build = build_id and not retired
$$;

-- Deletes our records of a build, and leaves its table.
create or replace function outdex.forget_build(build_id int) returns void language sql as $$
    select outdex.forget_lease('@AUDIT_LEASE@' || build_id);
    delete from outdex.builds where id = build_id;
    delete from outdex.tombstones where build = build_id;
    delete from outdex.claims where build = build_id;
    delete from outdex.key_notes where build = build_id;
    select outdex.bump_generation('store');
$$;

create or replace function outdex.drop_build(build outdex.builds) returns text[] language sql as $$
    select outdex.forget_build(build.id);
    select outdex.take_locks(array[to_regclass(outdex.table_of(build))], 'access exclusive');
    select outdex.run_statements(array[format('drop table if exists %s', outdex.table_of(build))]);
$$;

create or replace function outdex.check_droppable(index_name text) returns void language sql as $$
    select outdex.check_unused('pg_class', to_regclass(outdex.table_of(c)))
    from outdex.builds c where index = index_name
$$;

create or replace function outdex.drop_index(index_name text) returns jsonb language plpgsql as $$
declare
    statements text[];
begin
    perform outdex.check_droppable(index_name), outdex.forget_export(index_name);
    statements := array(select unnest(outdex.drop_build(c)) from outdex.builds c where index = index_name);
    delete from outdex.enum_keys where index = index_name;
    delete from outdex.further_indexes where index = index_name;
    return jsonb_build_object('change', 'drop', 'cost', 'deletes its table',
                              'statements', statements || outdex.forget_readers(index_name));
end $$;

-- Makes the index match the definition `wanted`: creates it, adds sources, starts a rebuild, or calls off a rebuild
-- that is no longer wanted. It retires no source. Returns {change, statements}, or null if nothing had to change.
create or replace function outdex.define_index(wanted jsonb, sources jsonb) returns jsonb language plpgsql as $$
declare
    serving outdex.builds := (select c from outdex.builds c where index = wanted->>'name' and live);
    next outdex.builds := (select c from outdex.builds c where index = wanted->>'name' and not live);
    statements text[] := '{}';
    change text;
    cost text;
    build_id int;
    added text;
    fenced text[] := outdex.sources_to_fence(wanted, sources);
begin
    if serving.id is null then
        perform outdex.adopt_leftover(wanted, sources);
        select * into serving from outdex.builds where index = wanted->>'name' and live;
    end if;
    if next.definition <> wanted then
        statements := outdex.drop_build(next);
        next := null;
        change := 'call off the redefinition of';
    end if;
    for build_id, added in
        select c.id, key from outdex.builds c, jsonb_each(sources)
        where c.index = wanted->>'name' and c.definition->'table' = wanted->'table'
          and not exists (select from outdex.build_sources where build = c.id and source = key and not retired)
    loop
        -- The source may have been retired so recently that its row is still there.
        delete from outdex.build_sources where build = build_id and source = added;
        -- The build has skipped this source's earlier records, so it has no history of it.
        perform outdex.add_build_source(c, added, (sources->>added)::bigint, false)
        from outdex.builds c where id = build_id;
        change := 'add sources to';
        cost := 'a resync of each new source';
    end loop;

    if next.id is null and serving.definition is distinct from wanted then
        statements := statements || outdex.create_build(wanted, sources, true);
        change := case when serving.id is null then 'create' when serving.definition ? 'is_leftover' then 'rebuild'
                       else 'redefine' end;
        cost := case when serving.id is null then 'a first build'
                     else 'a rebuild, which needs room for a second table; the old table serves meanwhile' end;
    end if;
    perform outdex.add_fences(wanted->>'name', fenced);
    -- An upgrade may have changed how these are written.
    perform outdex.write_claim_statements(c) from outdex.builds c where index = wanted->>'name';
    return case when change is not null
                then jsonb_build_object('change', change, 'cost', cost, 'statements', statements) end;
end $$;

-- Maintenance then deletes the source's entries. Moving the serials on fails any batch under way that would add more.
create or replace function outdex.retire_source(index_name text, source_name text) returns jsonb language sql as $$
    with retired as (
        update outdex.build_sources set retired = true
        where source = source_name and not retired and build in (select id from outdex.builds where index = index_name)
        returning build)
    update outdex.progress set serial = serial + 1, marks = marks - source_name
    where build in (select build from retired);
    select outdex.bump_generation('store');
    select jsonb_build_object('change', format('retire source %s from', source_name), 'cost', 'deletes its entries');
$$;

-- Returns the id of the next build. If a rebuild is under way already, that goes on, unless it reads the topic and the
-- caller wants the rows from the sources.
create or replace function outdex.start_rebuild(index_name text, from_topic boolean) returns int language plpgsql as $$
declare
    serving outdex.builds := outdex.live_build(index_name);
    next outdex.builds;
begin
    perform from outdex.builds where id = serving.id for no key update;
    select * into next from outdex.builds where index = serving.index and not live;
    if next.id is not null and not from_topic
       and exists (select from outdex.build_sources where build = next.id and has_history) then
        perform outdex.drop_build(next);
    elsif next.id is not null then
        return next.id;
    end if;
    perform outdex.create_build(coalesce(next.definition, serving.definition), outdex.sources_of(serving.id),
                                from_topic);
    return (select id from outdex.builds where index = serving.index and not live);
end $$;
