-- Plans all of the file for one source. Its input comes from C, and its result goes back there, so both are JSON.

-- Plans one index through one tenant, which is null for a plain table. Returns {spec, definition, warnings} or
-- {mistakes}. `planned_spec` is the table's spec, if an earlier index has planned that already.
create or replace function outdex.try_index(index jsonb, settings jsonb, place outdex.spec, tenant text,
                                            planned_spec jsonb) returns jsonb language plpgsql as $$
declare
    is_first boolean := planned_spec is null;
    spec outdex.spec;
    shared_types outdex.published_column[];
    definition jsonb;
    result jsonb;
    detail text;
begin
    perform outdex.enter_tenant(tenant);
    if is_first then
        spec := outdex.plan_table(place, tenant, settings, index->'lines'->'table');
        shared_types := case when tenant is null then '{}' else
            outdex.shared_types(spec, outdex.derived_types(outdex.tenant_spec(spec, tenant), true)) end;
        planned_spec := outdex.spec_to_json(spec) || jsonb_build_object(
            'shared_types', shared_types, 'model_tenant', tenant,
            'traces', outdex.trace_requests(outdex.tenant_spec(spec, tenant)));
    else
        spec := outdex.spec_from_json(planned_spec);
        shared_types := outdex.shared_types_from_json(planned_spec);
    end if;
    spec := outdex.tenant_spec(spec, tenant);
    definition := outdex.plan_index(spec, shared_types, index);
    perform outdex.stop_at_mistakes();
    if definition->'shared_definitions' <> '{}' then
        planned_spec := jsonb_set(planned_spec, '{store_sql}',
                                  (planned_spec->'store_sql') || to_jsonb(outdex.store_sql_of(definition)));
    end if;
    result := jsonb_build_object('spec', planned_spec, 'definition', definition - 'warnings',
                                 'warnings', definition->'warnings');
    -- The rollback gives up the locks, of which a file with many tables would hold too many.
    raise sqlstate '@SQLSTATE_UNDO@';
exception when sqlstate '@SQLSTATE_UNDO@' then
    return result;
when sqlstate '@SQLSTATE_REFUSED@' then
    get stacked diagnostics detail = pg_exception_detail;
    return jsonb_build_object('mistakes', detail::jsonb);
end $$;

-- Plans one index, with the same result. `specs` has the tables that are planned so far, by name. An index on a pattern
-- needs only some of the tenants to have all that it reads, since tenants are migrated one after another.
create or replace function outdex.plan_written_index(index jsonb, settings jsonb, specs jsonb) returns jsonb
language plpgsql as $$
declare
    line jsonb := index->'lines'->'table';
    place outdex.spec;
    planned_spec jsonb;
    tenant text;
    result jsonb;
    first_result jsonb;
    detail text;
begin
    place := outdex.locate(index->>'table', line);
    place.excluded_schemas := outdex.plan_exclusions(settings);
    if place.excluded_schemas is not null and not place.has_tenants then
        perform outdex.refuse(settings->'lines'->'exclude_schemas',
                              format('table %s has no tenants to exclude', outdex.name_of(place)),
                              'Remove `exclude_schemas`, or give the schema as a pattern, such as "*.users"');
    elsif outdex.is_vacant(index->>'table', settings) then
        perform outdex.refuse(settings->'lines'->'exclude_schemas',
                              format('`exclude_schemas` leaves table %s with no tenant', outdex.name_of(place)),
                              'Exclude fewer schemas, or create the first tenant');
    end if;
    planned_spec := specs->outdex.name_of(place);
    if planned_spec->>'schema' <> place.schema_name then
        perform outdex.refuse(line, format('tables %s and %s would both go by the name %s',
                                           outdex.relation_of(outdex.spec_from_json(planned_spec)),
                                           outdex.relation_of(place), outdex.name_of(place)), 'Rename one of them');
    end if;
    for tenant in select outdex.model_tenants(place) loop
        result := outdex.try_index(index, settings, place, tenant, planned_spec);
        if not result ? 'mistakes' then
            return result;
        end if;
        first_result := coalesce(first_result, result);
    end loop;
    return first_result;
exception when sqlstate '@SQLSTATE_REFUSED@' then
    get stacked diagnostics detail = pg_exception_detail;
    return jsonb_build_object('mistakes', detail::jsonb);
end $$;

-- The mistakes in finding one entry under `tables`, as a list.
create or replace function outdex.mistakes_in_locating(settings jsonb) returns jsonb language plpgsql as $$
declare
    detail text;
begin
    perform outdex.locate(settings->>'name', settings->'lines'->'name');
    return '[]';
exception when sqlstate '@SQLSTATE_REFUSED@' then
    get stacked diagnostics detail = pg_exception_detail;
    return detail::jsonb;
end $$;

-- Plans the indexes that have this source. Returns:
--   tables        {name: spec}, where `columns` has all that the indexes read
--   indexes       {name: definition}, without those that have a mistake
--   now           a version. A build that is made now is complete once it is covered as of this version
--   would_borrow  some pattern has no tenant in this source yet. Its plan is then taken from `lent`, which has the
--                 `tables` and `indexes` of the other sources
--   warnings, mistakes
create or replace function outdex.plan_source(indexes jsonb, tables jsonb, lent jsonb) returns jsonb
language plpgsql as $$
declare
    source text := (select name from outdex.installation where part = 'source');
    specs jsonb := '{}';
    definitions jsonb[] := '{}';  -- [name, definition] pairs, since adding to a JSON object would copy it
    warnings text[] := '{}';
    mistakes jsonb := '[]';
    would_borrow boolean := false;
    places outdex.spec[];
    place outdex.spec;
    index jsonb;
    settings jsonb;
    result jsonb;
    table_name text;
begin
    if current_setting('server_encoding') = 'SQL_ASCII' then
        perform outdex.refuse(0, 'the database has the encoding SQL_ASCII, so its text has no known meaning',
                              'Convert it to a real encoding');
    end if;
    perform outdex.check_parse_trees('source');
    for settings in select entry from jsonb_array_elements(tables) entry where entry->'sources' ? source loop
        continue when lent is not null and outdex.is_vacant(settings->>'name');
        mistakes := mistakes || outdex.mistakes_in_locating(settings);
    end loop;
    places := array(select outdex.find_place(entry->>'name') from jsonb_array_elements(tables) entry);

    for index in select jsonb_array_elements(indexes) loop
        -- If the table is not in this source, its entry under `tables` can only be found by its name.
        place := outdex.find_place(index->>'table');
        select entry into settings from jsonb_array_elements(tables) with ordinality t (entry, n)
        where case when place.table_name is not null then places[n] = place
                   else lower((outdex.split_name(entry->>'name'))[2])
                        = lower((outdex.split_name(index->>'table'))[2]) end;
        continue when not settings->'sources' ? source;

        result := null;
        if outdex.is_vacant(index->>'table', settings) then
            would_borrow := true;
            select jsonb_build_object('spec', spec, 'definition', definition) into result
            from jsonb_extract_path(lent, 'indexes', index->>'name') definition,
                 jsonb_extract_path(lent, 'tables', definition->>'table') spec where (spec->'has_tenants')::boolean;
        end if;
        result := coalesce(result, outdex.plan_written_index(index, settings, specs));
        mistakes := mistakes || coalesce(result->'mistakes', '[]');
        continue when result ? 'mistakes';

        table_name := outdex.name_of(outdex.spec_from_json(result->'spec'));
        warnings := warnings || outdex.texts(result->'warnings');
        definitions := definitions || jsonb_build_array(
            index->>'name', (result->'definition') || jsonb_build_object('table', table_name));
        specs := specs || jsonb_build_object(table_name, jsonb_set(
            result->'spec', '{columns}',
            (result->'spec'->'columns') || to_jsonb(outdex.input_names(result->'definition'))));
    end loop;

    if jsonb_path_exists(indexes || coalesce(tables, '[]'), '$.**.sql') or jsonb_path_exists(indexes, '$[*].where') then
        warnings := warnings || outdex.path_warnings();
    end if;
    return jsonb_build_object(
        'now', (select case last_value when 0 then outdex.microseconds(clock_timestamp()) else last_value + 1 end
                from outdex.last_version),
        'indexes', (select coalesce(jsonb_object_agg(pair->>0, pair->1), '{}') from unnest(definitions) pair),
        'tables', specs, 'would_borrow', would_borrow, 'warnings', warnings, 'mistakes', mistakes);
end $$;
