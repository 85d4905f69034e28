-- Works out a table's layout from its spec and the present catalogs: what can be published, what must be captured, and
-- how to read it. sql/migrations/004_source_types.sql describes the members of a layout.

-- A layout with nothing in it.
create or replace function outdex.empty_layout() returns outdex.layout language plpgsql stable as $$
declare
    layout outdex.layout;
begin
    layout.is_wal := outdex.uses_wal();
    layout.has_partitions := false;
    layout.reads_any_column := false;
    layout.has_dynamic_functions := false;
    layout.columns := '{}';
    layout.captures := '{}';
    layout.watched := '{}';
    layout.types := '{}';
    layout.names := '{}';
    layout.schemas := '{}';
    layout.traces := '{}';
    return layout;
end $$;

-- The layout of a table that cannot be published at all.
create or replace function outdex.failed_layout(problem text) returns outdex.layout language plpgsql stable as $$
declare
    layout outdex.layout := outdex.empty_layout();
begin
    layout.problem := problem;
    return layout;
end $$;

-- The layout of a plain table or of one tenant. Its locks keep the tables' names and columns as they are until the
-- transaction ends. But a joined table is locked only after the SQL that reads it was inspected, and a function or a
-- view is never locked. So a layout that names any such object must come out the same twice.
create or replace function outdex.inspect_table(spec outdex.spec) returns outdex.layout language plpgsql as $$
declare
    layout outdex.layout := outdex.inspect_once(spec);
begin
    if cardinality(layout.named_objects) > 1 and layout <> outdex.inspect_once(spec) then
        perform outdex.fail_as_changing();
    end if;
    return layout;
end $$;

create or replace function outdex.inspect_once(spec outdex.spec) returns outdex.layout language plpgsql as $$
declare
    relation regclass := outdex.relation_of(spec);
    problem text := outdex.obstacle_to_capture(spec.schema_name, spec.table_name);
    layout outdex.layout := outdex.empty_layout();
    reports jsonb[] := '{}';
    uses outdex.dependency[] := '{}';
    identity text[];
    column_name text;
    report jsonb;
begin
    if problem is null then
        perform outdex.take_locks(array[relation], 'access share');
        identity := outdex.present_identity(spec);
        -- The lock may have waited for a migration.
        problem := coalesce(outdex.obstacle_to_capture(spec.schema_name, spec.table_name),
                            outdex.obstacle_to_identity(spec));
    end if;
    if problem is not null then
        return outdex.failed_layout(problem);
    end if;

    for column_name in select distinct name collate "C" from unnest(spec.identity || spec.columns) name
                       where not (name = '_schema' and spec.is_tenant) order by 1 loop
        if spec.derive ? column_name then
            report := outdex.inspect_derive(spec, column_name) || jsonb_build_object('name', column_name);
            uses := uses || outdex.uses_in(report);
        else
            report := outdex.inspect_column(spec, column_name);
        end if;
        layout.columns := layout.columns || outdex.column_from_report(spec, column_name, report);
        if not report ? 'fault' then
            reports := reports || report;
        end if;
    end loop;

    layout.captures := array[row(0, relation, identity,
                                 outdex.without_repeats(identity || outdex.columns_read(reports, relation)),
                                 null, null, null, null)::outdex.capture];
    if uses <> '{}' then
        layout := outdex.with_watches(spec, layout, array(select r from unnest(reports) r where r ? 'uses'));
    end if;
    if layout.problem is null then
        layout := outdex.complete_layout(spec, layout, reports, uses);
        layout.named_objects := outdex.named_objects(spec, layout);
    end if;
    perform outdex.require_objects(reports, uses) where spec.derive <> '{}';
    return layout;
end $$;

-- The report that outdex.probe() would give for a plain column, or {fault}.
create or replace function outdex.inspect_column(spec outdex.spec, name text) returns jsonb
language plpgsql stable as $$
begin
    return (
        select case
            when attnum is not null then jsonb_build_object(
                'columns', jsonb_build_array(jsonb_build_object('type', atttypid, 'modifier', atttypmod,
                                                                'collation', attcollation)),
                'reads', jsonb_build_object(relation::oid, array[attname]))
            when spec.is_tenant then jsonb_build_object('fault', format(
                E'table %s has no column "%s".\nAdd it, and its rows are indexed by themselves', relation, name))
            else jsonb_build_object('fault', format(
                E'table %s has no column "%s" any more.\nBring it back, or change the file and run `outdex apply`',
                relation, name)) end
        from outdex.relation_of(spec) relation
        left join pg_attribute on attrelid = relation and attnum > 0 and not attisdropped
                              and attname::text = (select outdex.present_name(relation, spec.renamed, name)));
end $$;

create or replace function outdex.column_from_report(spec outdex.spec, name text, report jsonb)
returns outdex.published_column language sql stable as $$
    select name, null::text, null::text, null::text, report->>'fault' where report ? 'fault'
    union all
    select name, outdex.portable_type(type, modifier), outdex.collation_name("collation"),
           case when name <> all (spec.identity) then outdex.as_text(
               coalesce('(' || outdex.derive_sql(spec, name) || E'\n)',
                        format('%I.%I', spec.table_name, (outdex.present_names(spec, array[name]))[1])), type) end,
           null
    from jsonb_to_record(report->'columns'->0) c (type oid, modifier int, "collation" oid) where not report ? 'fault'
$$;

-- Returns the layout with the names of its dependencies, and of those of the SQL that the stores run on its rows.
create or replace function outdex.with_names(spec outdex.spec, layout outdex.layout, uses outdex.dependency[])
returns outdex.layout language plpgsql stable as $$
begin
    if not spec.is_tenant then
        uses := uses || outdex.dependencies_of_store_sql(spec.store_sql, 'source');
    end if;
    select * into layout.names, layout.schemas from outdex.names_of(uses);
    layout.definitions := outdex.definitions_digest(layout.names, layout.schemas);
    return layout;
end $$;

-- Given a layout that has its columns and its captures, fills in the rest from the reports on the columns.
create or replace function outdex.complete_layout(spec outdex.spec, layout outdex.layout, reports jsonb[],
                                                  uses outdex.dependency[]) returns outdex.layout
language plpgsql stable as $$
begin
    layout := outdex.with_names(spec, layout, uses);
    layout.has_dynamic_functions := exists (select from unnest(uses) where kind = 'dynamic');
    layout.reads_any_column := exists (select from unnest(reports) report where (report->'reads_whole_row')::boolean)
        or uses <> '{}' and exists (select from outdex.tables_among(uses) where columns is null)
        or layout.watched <> '{}' and spec.derive::text ~* '\mnatural\M|\mdistinct\s*\*';
    layout.words := array(
        select distinct token::name from unnest(reports) report, outdex.tokens(spec.derive->>(report->>'name'))
        where layout.watched <> '{}' and kind in ('word', 'quoted') order by 1);
    layout.has_partitions := exists (
        select from unnest(layout.captures) join pg_class c on c.oid = relation where relkind = 'p');
    layout.types := array(
        select oid from pg_type where typtype in ('e', 'c') and oid = any (outdex.types_within(array(
            select atttypid from unnest(layout.captures)
            join pg_attribute on attrelid = relation and attname = any (compared)
            union
            select (report->'columns'->0->>'type')::oid from unnest(reports) report)))
        order by 1);

    layout.queries := case when spec.is_tenant then outdex.tenant_queries(spec, layout)
                           else outdex.table_queries(spec, layout) end;
    return layout;
end $$;

-- The layout of all the tenants of a pattern together. It has no captures, since each tenant has its own.
create or replace function outdex.pattern_layout(spec outdex.spec, shared_types outdex.published_column[])
returns outdex.layout language plpgsql stable as $$
declare
    layout outdex.layout := outdex.with_names(spec, outdex.empty_layout(), '{}');
begin
    layout.columns := array(select c from unnest(shared_types) c where name = any (spec.identity || spec.columns)
                            order by name collate "C");
    layout.queries := outdex.pattern_queries(
        spec, array(select name from unnest(layout.columns) where name <> all (spec.identity)));
    return layout;
end $$;
