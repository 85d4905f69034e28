-- What indexer/maintenance.c runs between batches: sweeps, purging tombstones, and bringing a loaded build into
-- service.

-- A daemon calls this a few times a second, with the kafka.prefix of its file.
create or replace function outdex.store_generation(wanted_prefix text) returns bigint language plpgsql as $$
begin
    perform outdex.check_prefix('store', wanted_prefix);
    return (select generation from outdex.installation where part = 'store');
end $$;

-- The jobs that are due, as [{kind, build, index, ...}]. The kinds are:
--
--   refill  the build has missed records up to `version`, so `source` must publish `table` again
--   mark    the build needs a mark for an idle table
--   widen   a column's type has been widened in a source; see widening.sql
--   timing  some build is incomplete, so outdex.note_advances() must be called
--   sweep   the entries of `source` below `version` must be deleted. For a retired source that is all of them
--   keys    a unique index has notes, so outdex.find_duplicates() must be called
--   finish  the build is not in service yet, or its table is gone. If the job `is_due`, outdex.finish() has work
create or replace function outdex.maintenance_jobs() returns json language plpgsql stable as $$
begin
    return (
        with state as materialized (
            select s.*, c.index, c.definition->>'table' as source_table
            from outdex.build_source_states s join outdex.builds c on id = build
        )
        select to_json(
            array(select json_build_object('kind', 'refill', 'build', build, 'index', index, 'source', source,
                                           'table', source_table, 'version', floor)
                  from state where floor > 0 and sweep <= floor and problem is null)
            || array(select json_build_object('kind', 'mark', 'build', build, 'index', index, 'source', source,
                                              'table', source_table)
                     from state where awaits_mark)
            || array(select json_build_object('kind', 'widen', 'build', build, 'index', index)
                     from state where case when is_outgrown then outdex.outgrown_inputs(index) is not null end)
            || array(select json_build_object('kind', 'timing') from state where not is_complete limit 1)
            || array(select json_build_object('kind', 'sweep', 'build', build, 'index', index, 'source', source,
                                              'version', sweep)
                     from state where sweep > swept)
            || array(select json_build_object('kind', 'sweep', 'build', build, 'index', index, 'source', source,
                                              'version', 9223372036854775807)
                     from outdex.build_sources join outdex.builds c on id = build where retired)
            || array(select json_build_object('kind', 'keys', 'build', id, 'index', index) from outdex.builds c
                     where definition ? 'unique' and exists (select from outdex.key_notes where build = c.id offset 0))
            || array(select json_build_object('kind', 'finish', 'build', id, 'index', index, 'is_due',
                                              is_gone or (select complete from outdex.build_states s where s.id = c.id))
                     from outdex.builds c, lateral (select to_regclass(outdex.table_of(c)) is null) g (is_gone)
                     where not built or is_gone)));
end $$;

-- Records when each incomplete build last got further with each source. A mark that says nothing new changes none of
-- these sums. A build that waits for a sweep counts as getting further, since the caller is running that sweep.
create or replace function outdex.note_advances() returns void language plpgsql security definer
set search_path = pg_catalog, pg_temp as $$
begin
    update outdex.build_sources s set advanced_to = reached, advanced_at = now()
    from (select build, source, min(sweep) as sweep,
                 concat_ws(' ', sum(newest), sum(resync_done), sum(sweep), sum(complete_to)) as reached
          from outdex.marks where build in (select id from outdex.build_states where not complete)
          group by build, source) m
    where (s.build, s.source) = (m.build, m.source) and (advanced_to is distinct from reached or m.sweep > swept);
end $$;

-- A record at or below its lane's mark is skipped as a repeat, so a tombstone below all marks is no longer needed.
create or replace function outdex.purge_tombstones() returns void language sql as $$
    delete from outdex.tombstones where ctid = any (array(
        select t.ctid from outdex.build_source_states f, lateral (
            select ctid from outdex.tombstones
            where build = f.build and source = f.source and version <= f.version offset 0) t
        where exists (select from outdex.tombstones) limit 500000))
$$;

-- One step of a sweep. A full refill gives every row that exists a new version, so the entries that are older belong to
-- rows that are gone. This deletes a source's entries below the version `threshold` from the next 1,000 pages of the
-- table. It returns the `place` to go on from, as {files, leaf, page}, or null when all is done.
--
-- Those old entries are never updated, so they stay in their pages unless the table is rewritten. `files` shows a
-- rewrite, and the sweep then starts again. Tenants that are left out are skipped, since the refill could not publish
-- their rows.
create or replace function outdex.sweep(build_id int, source_name text, threshold bigint, place jsonb) returns jsonb
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    pages constant int := 1000;
    target regclass := (select outdex.table_of(c)::regclass
                        from outdex.builds c join outdex.build_sources on build = id
                        where id = build_id and source = source_name
                          and (retired or swept < threshold and threshold < 9223372036854775807)
                        for key share of build_sources);
    leaves oid[] := array(select relid from pg_partition_tree(target) where isleaf order by 1);
    spared text[] := outdex.left_out_tenants(build_id, source_name);
    files text;
    leaf int := 1;
    page bigint := 0;
    deleted bigint;
begin
    if target is null then
        return null;
    end if;
    execute format('lock table %s in row exclusive mode', target);
    leaves := coalesce(nullif(leaves, '{}'), array[target::oid]);
    files := (select string_agg(pg_relation_filenode(id)::text, ' ') from unnest(leaves) id);
    if place->>'files' = files then
        leaf := place->>'leaf';
        page := place->>'page';
    end if;
    execute format('delete from %s where ctid >= $1 and ctid < $2 and _version < $3 and _source = $4 %s',
                   leaves[leaf]::regclass, case when spared <> '{}' then 'and _schema <> all ($5)' end)
    using format('(%s,0)', page)::tid, format('(%s,0)', page + pages)::tid, threshold, source_name, spared;
    get diagnostics deleted = row_count;
    perform outdex.note_all_entries(build_id) where deleted > 0;
    perform outdex.note_all_keys(build_id)
    where deleted > 0 and exists (select from outdex.duplicate_keys where build = build_id);
    if (page + pages) * current_setting('block_size')::int < pg_relation_size(leaves[leaf]) then
        return jsonb_build_object('files', files, 'leaf', leaf, 'page', page + pages);
    elsif leaf < cardinality(leaves) then
        return jsonb_build_object('files', files, 'leaf', leaf + 1, 'page', 0);
    end if;

    delete from outdex.dead_letter_records
    where build = build_id and source = source_name and version < threshold
      and (identity->>'_schema' = any (spared)) is not true;
    delete from outdex.parked_keys
    where build = build_id and source = source_name and version < threshold
      and digest not in (select digest from outdex.dead_letter_records where build = build_id and source = source_name);
    delete from outdex.tombstones where build = build_id and source = source_name and version < threshold;
    delete from outdex.build_sources
    where build = build_id and source = source_name and retired and threshold = 9223372036854775807;
    update outdex.build_sources set swept = greatest(swept, threshold) where build = build_id and source = source_name;
    return null;
end $$;

-- Empties a build, or creates its table again, and has it loaded with the key's B-tree in place. The build gets a new
-- id, so that no worker's earlier progress counts for it.
create or replace function outdex.reload_build(old outdex.builds) returns void language plpgsql as $$
declare
    sources outdex.build_sources[] := array(select s from outdex.build_sources s where build = old.id and not retired
                                            order by has_history desc);
    claims outdex.claims[];
    fresh outdex.builds;
begin
    perform outdex.skip_used_ids();
    perform outdex.lock_claims(old.index, false) where old.live and old.definition ? 'unique';
    claims := array(select c from outdex.claims c where build = old.id);
    perform outdex.forget_build(old.id);
    perform outdex.take_locks(array[to_regclass(outdex.table_of(old))], 'access exclusive');
    insert into outdex.builds (index, definition, live, relation, keyed)
    values (old.index, old.definition, old.live, old.relation, true) returning * into fresh;
    if to_regclass(outdex.table_of(fresh)) is null then
        perform outdex.run_statements(outdex.table_statements(fresh));
        perform outdex.grant_to_readers(fresh), outdex.add_further_indexes(fresh);
    else
        perform outdex.run_statements(array['truncate ' || outdex.table_of(fresh), outdex.key_statement(fresh)]);
    end if;
    perform outdex.grant_to_runners(outdex.table_of(fresh)), outdex.write_claim_statements(fresh);
    insert into outdex.claims select fresh.id, hash, key, source, token, made_at from unnest(claims);
    perform outdex.add_build_source(fresh, source, since, has_history) from unnest(sources);
    perform outdex.note_all_entries(fresh.id);
end $$;

-- Takes a complete build one step towards service: first the key's B-tree, and then the swap if there is a live build.
-- Returns what it did, for the log, or null if there is nothing to do yet.
create or replace function outdex.finish(build_id int) returns text language plpgsql security definer
set search_path = pg_catalog, pg_temp set enable_seqscan = on set maintenance_work_mem = '256MB' as $$
declare
    build outdex.builds;
begin
    select * into build from outdex.builds c
    where id = build_id and (to_regclass(outdex.table_of(c)) is null
                            or not built and (select complete from outdex.build_states where id = build_id))
    for no key update skip locked;
    if not found then
        return null;
    end if;
    perform outdex.check_whole();
    if to_regclass(outdex.table_of(build)) is null then
        perform outdex.give_way_to_restore();
        perform outdex.reload_build(build);
        return 'its table is gone; building it again';
    elsif not build.live and not outdex.has_caught_up((outdex.live_build(build.index)).id, build.id, 3000000) then
        -- A build that replays a topic looks complete at each old mark that it passes, so it must be near the end too.
        return null;
    end if;

    if not build.keyed then
        perform outdex.take_locks(array[outdex.table_of(build)::regclass], 'share');
        begin
            execute outdex.key_statement(build);
            -- Lookups need no other statistics, and autovacuum will add them.
            execute format('analyze %s (%s)', outdex.table_of(build), (
                select string_agg(distinct quote_ident(name), ', ') from outdex.key_columns(build.definition)));
        exception when program_limit_exceeded or data_exception then
            perform outdex.reload_build(build);
            return 'a key does not fit a B-tree; loading again, to park that row';
        end;
        update outdex.builds set keyed = true where id = build_id;
        return 'built the key''s B-tree';
    elsif not build.live then
        return case when outdex.tenant_awaited_by(build_id) is null then outdex.swap(build) end;
    end if;
    -- A batch that is under way has noted no keys, so it must commit before all keys are looked at.
    perform outdex.take_locks(array[outdex.table_of(build)::regclass], 'share') where build.definition ? 'unique';
    update outdex.builds set built = true where id = build_id;
    perform outdex.count_build_as_audit(build_id), outdex.note_all_keys(build_id);
    perform outdex.purge_claims() where build.definition ? 'unique';  -- Each claim would have to judge the old fences.
    perform outdex.bump_generation('store');
    return 'ready';
end $$;
