-- Inspects the SQL that the file gives under `derive` and `watch`. Each inspection returns the report of
-- outdex.probe(), whose form shared/probe.sql describes, or {fault} with a message for the user.

-- The value of `_schema` in a tenant's `derive`.
create or replace function outdex.tenant_name() returns text language sql stable as $$
    select current_setting('outdex.tenant')
$$;

-- What a `derive` has in FROM.
create or replace function outdex.from_list(spec outdex.spec) returns text language sql stable as $$
    select concat(outdex.relation_of(spec), case when spec.is_tenant and spec.derive::text ~* '_schema'
                                                 then ', outdex.tenant_name() _schema' end)
$$;

-- What PostgreSQL makes of a `derive`.
create or replace function outdex.probe_derive(spec outdex.spec, name text) returns jsonb language plpgsql as $$
begin
    return outdex.probe('source', format(E'select (%s\n) as value from %s', outdex.derive_sql(spec, name),
                                         outdex.from_list(spec)));
exception when others then
    if not outdex.is_mistake(sqlstate) then
        raise;
    end if;
    return jsonb_build_object('fault', format(E'derive %s: %s.\nCorrect it and run `outdex apply`', name, sqlerrm));
end $$;

-- Also judges what the SQL depends on, and adds that as the member `uses`: a list of outdex.dependency. A report with a
-- fault has it too.
create or replace function outdex.inspect_derive(spec outdex.spec, name text) returns jsonb language plpgsql as $$
declare
    expression text := spec.derive->>name;
    schemas name[] := outdex.schemas_in(outdex.search_path_of('source'));
    report jsonb := outdex.probe_derive(spec, name);
    uses outdex.dependency[];
    fault text;
begin
    if report ? 'fault' then  -- The SQL may work again once any of its words names an object.
        return report || jsonb_build_object('uses', array(
            select distinct row('name', 0, null, part[2], null,
                                schemas || array[token, part[1]]::name[])::outdex.dependency
            from outdex.tokens(expression), outdex.split_name(token) part order by 1));
    end if;
    uses := outdex.with_unnamed_reads(spec, expression, outdex.dependencies_of_report(report, 'source') || array(
        select row('relation', id, 0, null, null, schemas)::outdex.dependency from jsonb_object_keys(report->'reads') id
        where id::oid <> outdex.relation_of(spec) or report->'read_twice' ? id));
    fault := case
        when outdex.describe_session_read(uses) is not null then format(
            E'derive %s %s, so it would change unseen.\nLeave that out: write `_schema` for the tenant''s name, give '
            'text search functions a configuration, and keep other values in a table', name,
            outdex.describe_session_read(uses))
        when outdex.has_clock_literal(expression, report) or (report->'reads_system_column')::boolean then format(
            E'derive %s reads the clock or a system column, so it would change unseen.\nMake it immutable', name)
        when (report->'returns_set')::boolean then format(
            E'derive %s returns a set.\nWrap it in array(select ...), and unnest that under `compute`', name)
        when outdex.obstacle_in_dynamic_sql(spec, uses) is not null
            then format('derive %s %s', name, outdex.obstacle_in_dynamic_sql(spec, uses))
        else (select format('derive %s %s a table that outdex cannot watch: %s', inspect_derive.name,
                            case when via is null then 'reads'
                                 else format('calls the function %s, which reads', via::regproc) end, obstacle)
              from outdex.tables_among(uses), outdex.obstacle_to_watching(relation) obstacle
              where obstacle is not null order by relation limit 1) end;
    return case when fault is null then report else jsonb_build_object('fault', fault) end
           || jsonb_build_object('uses', uses);
end $$;

create or replace function outdex.uses_in(report jsonb) returns outdex.dependency[] language sql stable as $$
    select array(select d from jsonb_populate_recordset(null::outdex.dependency, report->'uses') d)
$$;

-- The tables among the dependencies, each once for every function through which it is read. `via` is null for the
-- rest. `columns` is null if any column may be read.
create or replace function outdex.tables_among(uses outdex.dependency[])
returns table (relation oid, via oid, columns text[]) language sql stable as $$
    select id, via, case when bool_and(column_number is not null)
                         then array_remove(array_agg(distinct attname::text), null) end
    from unnest(uses) join pg_class c on c.oid = id left join pg_attribute on (attrelid, attnum) = (id, column_number)
    where kind = 'relation' and relkind <> 'v' group by id, via
$$;

-- Adds two members to the report: `noted`, the columns of `changed` that the SQL reads, and `query`, for the relay.
create or replace function outdex.inspect_watch(spec outdex.spec, watch outdex.watch) returns jsonb
language plpgsql as $$
declare
    watched regclass := outdex.relation_named(watch.schema_name, watch.table_name);
    obstacle text := outdex.obstacle_to_capture(watch.schema_name, watch.table_name);
    sql text := outdex.watch_sql(spec, watch.sql);
    trial text := format(E'select 1 as one from %s changed, lateral (%s\n) w', watched, sql);
    report jsonb;
    noted text[];
    query text;
begin
    if obstacle is not null then
        return jsonb_build_object('fault', 'watched ' || obstacle);
    end if;
    report := outdex.probe('source', trial);
    noted := outdex.columns_read(array[report], watched);
    if outdex.virtual_column(watched, noted) is not null then
        return jsonb_build_object('fault', format(
            E'watch %s reads the virtual column %s, which a trigger cannot read.\nWrite out its expression instead',
            watch.table_name, outdex.virtual_column(watched, noted)));
    elsif outdex.obstacle_to_noting(watched, noted) is not null then
        return jsonb_build_object('fault', format('watch %s: %s', watch.table_name,
                                                  outdex.obstacle_to_noting(watched, noted)));
    end if;

    -- This comparison fails unless the SQL gives as many columns as the identity has.
    perform outdex.probe('source', format('%s where row(w.*) = row(%s)', trial, (
        select string_agg('null', ', ') from unnest(outdex.identity_columns(spec)))));
    query := outdex.touched_keys_query(spec, watched, noted, sql);
    perform outdex.probe('source', replace(query, '$1::text[]', 'null::text[]'));
    return report || jsonb_build_object('noted', noted, 'query', query);
exception when others then
    if not outdex.is_mistake(sqlstate) then
        raise;
    end if;
    return jsonb_build_object('fault', format(E'watch %s: %s.\nIt must select the identity (%s) from `changed`',
                                              watch.table_name, sqlerrm,
                                              array_to_string(outdex.identity_columns(spec), ', ')));
end $$;

-- The columns of one relation that these reports read, sorted. SQL that reads any whole row counts as reading all
-- columns.
create or replace function outdex.columns_read(reports jsonb[], relation oid) returns text[]
language plpgsql stable as $$
begin
    return array(
        select distinct name
        from unnest(reports) report, unnest(case when (report->'reads_whole_row')::boolean
                                                 then outdex.column_names(relation)
                                                 else outdex.texts(report->'reads'->relation::text) end) name
        where report->'reads' ? relation::text order by 1);
end $$;
