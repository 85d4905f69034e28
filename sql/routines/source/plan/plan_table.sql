-- Turns a table of the file into a spec, or refuses it. The file's entries come as JSON, in the form that
-- common/config/config.h describes, and each setting has its line for the error message.

-- A spec that has only the names of a table, as a name in the file finds it. Null if there is no such table. A schema
-- that really has the pattern's name, star and all, wins over the pattern.
create or replace function outdex.find_place(written text) returns outdex.spec language plpgsql stable as $$
declare
    part text[] := outdex.split_name(written);
    place outdex.spec := row(null, null, false, false, '{}', '{}', '{}', '{}', null, null, '{}', null, null, null);
begin
    select nspname, relname into place.schema_name, place.table_name
    from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid = (select outdex.find_table(written));
    if found then
        return place;
    elsif strpos(part[1], '*') = 0 or exists (select from pg_namespace where nspname::text = part[1]) then
        return null;
    end if;

    place.has_tenants := true;
    for place.schema_name, place.table_name in
        select pattern, relname
        from unnest(array[part[1], lower(part[1])]) pattern,
             (select distinct relname from pg_class where lower(relname::text collate "default") = lower(part[2])) r
        where pattern is not null order by relname::text = part[2] desc, pattern = part[1] desc, relname
    loop
        if exists (select from outdex.matching_tables(place)) then
            return place;
        end if;
    end loop;
    return null;
end $$;

-- Whether a name in the file is a pattern that matches no tenant in this source. `settings` is its entry under
-- `tables`.
create or replace function outdex.is_vacant(written text, settings jsonb default null) returns boolean
language plpgsql stable as $$
declare
    place outdex.spec;
begin
    if (strpos((outdex.split_name(written))[1], '*') > 0) is not true then
        return false;
    end if;
    place := outdex.find_place(written);
    place.excluded_schemas := outdex.plan_exclusions(settings);
    return place.table_name is null or place.has_tenants and not exists (select from outdex.matching_tables(place));
end $$;

-- outdex.find_place(), but it refuses a table that does not exist or cannot be captured.
create or replace function outdex.locate(written text, line anyelement) returns outdex.spec language plpgsql as $$
declare
    place outdex.spec := outdex.find_place(written);
begin
    if outdex.is_vacant(written) then
        perform outdex.refuse(line, format('there is no table "%s", and no schema that matches has one', written),
                              'Check the spelling, or create the first tenant');
    elsif place.table_name is null then
        perform outdex.refuse(line, format('there is no table "%s"', written),
                              'Check the spelling, or write it as schema.name');
    elsif place.has_tenants then
        null;  -- Each tenant is judged by itself.
    elsif outdex.obstacle_to_capture(place.schema_name, place.table_name) is not null then
        perform outdex.refuse(line, outdex.obstacle_to_capture(place.schema_name, place.table_name), null);
    elsif not pg_has_role((select relowner from pg_class where oid = outdex.relation_of(place)), 'usage') then
        perform outdex.refuse(line, format('role %s does not own table %s', current_user, outdex.relation_of(place)),
                              'Connect as its owner, or as a member of that role');
    end if;
    return place;
end $$;

-- One entry under `watch`, of the table at `place`. Returns null, with the mistake noted, if it cannot be watched.
--
-- For a pattern, a bare name or one with the same pattern means the tenant's own table. A bare name also finds a shared
-- table on the search path, for the tenants that have none.
create or replace function outdex.plan_watch(entry jsonb, place outdex.spec, tenant text) returns outdex.watch
language plpgsql as $$
declare
    written text := entry->>'name';
    part text[] := outdex.split_name(written);
    is_own boolean := tenant is not null and coalesce(lower(part[1]) = lower(place.schema_name), true);
    shared outdex.spec;
    watched outdex.spec;
    detail text;
begin
    if is_own then
        shared := case when part[1] is null then outdex.find_place(written) end;
        if shared.table_name is null or outdex.find_table(format('%I.%I', tenant, part[2])) is not null then
            written := format('%I.%I', tenant, part[2]);
        end if;
    end if;
    watched := outdex.locate(written, entry->'line');
    if watched.has_tenants then
        perform outdex.refuse(entry->'line', format('watch %s names other tenants than its table''s', entry->>'name'),
                              'Only a table with tenants may watch theirs, by its bare name');
    end if;
    return row(case when is_own then coalesce(shared.schema_name, place.schema_name) else watched.schema_name end,
               watched.table_name, entry->>'sql', is_own);
exception when sqlstate '@SQLSTATE_REFUSED@' then
    get stacked diagnostics detail = pg_exception_detail;
    perform outdex.keep_mistakes(detail);
    return null;
end $$;

-- The fault of a `derive`, or else why this role cannot set up the capture of a table that it reads. Null if neither.
create or replace function outdex.mistake_in_derive(spec outdex.spec, name text) returns text language sql as $$
    select coalesce(report->>'fault', (
        select format(E'derive %s %s table %s, which role %s does not own.\nConnect as its owner, or as a member of '
                      'that role', name, case when via is null then 'reads'
                                         else format('calls the function %s, which reads', via::regproc) end,
                      relation::regclass, current_user)
        from outdex.tables_among(outdex.uses_in(report)) join pg_class c on c.oid = relation
        where not pg_has_role(relowner, 'usage') order by relation limit 1))
    from outdex.inspect_derive(spec, name) report
$$;

-- The list of {request} for all of a spec's derived columns, which `apply` traces.
create or replace function outdex.trace_requests(spec outdex.spec) returns jsonb[] language sql as $$
    select array(select distinct jsonb_build_object('request', request)
                 from jsonb_object_keys(spec.derive) name, outdex.inspect_derive(spec, name) report,
                      lateral (select case when not report ? 'fault' then outdex.trace_request(spec, report) end
                               offset 0) r (request)
                 where request is not null)
$$;

-- The spec of a table. Its `columns` are only those under `carry` so far. `settings` is its entry under `tables`, if it
-- has one. A pattern is planned through one of its tenants.
create or replace function outdex.plan_table(place outdex.spec, tenant text, settings jsonb, line anyelement)
returns outdex.spec language plpgsql as $$
declare
    relation regclass := outdex.relation_of(
        case when tenant is null then place else outdex.locate(format('%I.%I', tenant, place.table_name), line) end);
    renamed jsonb := outdex.plan_renamed(settings, relation);
    known text[] := array(select outdex.published_name(relation, renamed, unnest(outdex.column_names(relation))));
    identity text[] := nullif(
        array(select outdex.published_name(relation, renamed, unnest(outdex.unique_key(relation, null)))), '{}');
    watches outdex.watch[] := array(
        select outdex.plan_watch(entry, place, tenant) from jsonb_array_elements(settings->'watch') entry);
    spec outdex.spec := place;
    own outdex.spec;
    has_identity boolean;
begin
    spec.renamed := renamed;
    if settings ? 'identity' then
        identity := array(select outdex.find_column(name, known, 'table ' || relation, settings->'lines'->'identity')
                          from unnest(outdex.texts(settings->'identity')) name);
    elsif identity is null then
        perform outdex.note_mistake(line, format('table %s has no primary key', relation),
                                    'Add one, or name unique, not-null columns as its `identity` under `tables`');
    end if;
    spec.identity := outdex.without_repeats(case when tenant is not null then '{_schema}'::text[] end || identity);
    spec.derive := (select coalesce(jsonb_object_agg(outdex.unquoted(entry->>'name'), entry->'sql'), '{}')
                    from jsonb_array_elements(settings->'derive') entry);
    spec.watches := array(select watch from unnest(watches) watch where watch.table_name is not null);

    own := outdex.tenant_spec(spec, tenant);
    has_identity := identity is not null and array_position(identity, null) is null;
    if has_identity and outdex.obstacle_to_identity(own) is not null then
        perform outdex.note_mistake(settings->'lines'->'identity', outdex.obstacle_to_identity(own), null);
    end if;
    -- After a mistake in the watched tables or in the identity, these checks would only repeat it.
    if cardinality(spec.watches) = cardinality(watches) then
        perform outdex.note_mistake(entry->'line', fault, null) from (
            select d, case when outdex.unquoted(d->>'name') = any (known || spec.identity)
                           then format(E'derive %s has the name of a column.\nRename it', d->>'name')
                           else outdex.mistake_in_derive(own, outdex.unquoted(d->>'name')) end
            from jsonb_array_elements(settings->'derive') d
            union all
            select w, outdex.inspect_watch(own, own.watches[n])->>'fault'
            from jsonb_array_elements(settings->'watch') with ordinality e (w, n) where has_identity
            offset 0) f (entry, fault)
        where fault is not null;
    end if;

    known := known || array(select jsonb_object_keys(spec.derive));
    spec.columns := case when settings->>'carry' = 'all' then known else outdex.without_repeats(array(
        select outdex.find_column(name, known, 'table ' || relation, settings->'lines'->'carry')
        from unnest(outdex.texts(settings->'carry')) name)) end;
    return spec;
end $$;

-- The types of the derived columns that can be worked out: as a store has them if `are_portable`, or else as they are.
create or replace function outdex.derived_types(spec outdex.spec, are_portable boolean)
returns outdex.published_column[] language sql as $$
    select array(
        select row(name, case when are_portable then outdex.portable_type(type, modifier)
                              else format_type(type, modifier) end,
                   outdex.collation_name("collation"), null, null)::outdex.published_column
        from jsonb_object_keys(spec.derive) name,
             jsonb_to_record(outdex.probe_derive(spec, name)->'columns'->0)
                 c (type oid, modifier int, "collation" oid)
        where type is not null)
$$;
