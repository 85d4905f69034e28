-- Specs, which say what `apply` has declared for a table. sql/migrations/004_source_types.sql describes their members.

-- The name by which outdex.tables, the stores and the messages know a table.
create or replace function outdex.name_of(spec outdex.spec) returns text language sql immutable as $$
    select concat(spec.schema_name, '.', spec.table_name)
$$;

-- The same, except that for a tenant it is the name of its pattern.
create or replace function outdex.table_name_of(spec outdex.spec) returns text language sql immutable as $$
    select concat(coalesce(spec.pattern, spec.schema_name), '.', spec.table_name)
$$;

-- Tables are followed by name, so a table that is renamed into another's place takes over.
create or replace function outdex.relation_named(schema_name text, table_name text) returns regclass
language sql stable as $$
    select to_regclass(format('%I.%I', schema_name, table_name))
$$;

create or replace function outdex.relation_of(spec outdex.spec) returns regclass language sql stable as $$
    select to_regclass(format('%I.%I', spec.schema_name, spec.table_name))
$$;

-- Finds a table like outdex.relation_named(), but needs no right on the schema.
create or replace function outdex.table_in(schema text, name text) returns oid language plpgsql stable as $$
begin
    return (
        select c.oid from pg_class c join pg_namespace n on n.oid = relnamespace
        where nspname = schema::name and relname = name::name and relkind in ('r', 'p', 'v', 'm', 'f'));
end $$;

-- The indexed table at position 0, and then the tables that it watches.
create or replace function outdex.named_tables(spec outdex.spec, layout outdex.layout)
returns table ("position" int, schema_name text, table_name text) language plpgsql immutable as $$
begin
    return query select 0, spec.schema_name, spec.table_name
                 union all
                 select w.position, w.schema_name, w.table_name from unnest(layout.watched) w;
end $$;

-- The tables that those names find now. While a column cannot be published, a change to any table that its SQL names
-- may mend it, so those count too.
create or replace function outdex.tables_of(spec outdex.spec, layout outdex.layout) returns oid[]
language plpgsql stable as $$
begin
    return array(select outdex.table_in(schema_name, table_name) from outdex.named_tables(spec, layout)
                 where not spec.has_tenants
                 union
                 select object from outdex.namesakes(layout.names, layout.schemas)
                 where kind = 'table' and exists (select from unnest(layout.columns) where fault is not null)
                 except select null);
end $$;

-- The identity's columns in the table. A tenant's `_schema` is not among them.
create or replace function outdex.identity_columns(spec outdex.spec) returns text[] language sql stable as $$
    select (outdex.present_identity(spec))[1 + spec.is_tenant::int:]
$$;

-- A spec travels through C as JSON: from planning to the steps of `apply`, and to the relay. C sets `topic` and
-- `partitions`, and reads the members that struct table_definition has.
create or replace function outdex.spec_to_json(spec outdex.spec) returns jsonb language sql immutable as $$
    select jsonb_strip_nulls(jsonb_build_object(
        'schema', spec.schema_name, 'table', spec.table_name, 'has_tenants', spec.has_tenants,
        'identity', spec.identity, 'columns', spec.columns, 'derive', spec.derive, 'watch', spec.watches,
        'topic', spec.topic, 'partitions', spec.topic_partitions, 'store_sql', spec.store_sql,
        'excluded_schemas', spec.excluded_schemas, 'renamed', spec.renamed))
$$;

create or replace function outdex.spec_from_json(spec jsonb) returns outdex.spec language sql stable as $$
    select jsonb_populate_record(null::outdex.spec, spec || jsonb_build_object(
        'schema_name', spec->'schema', 'table_name', spec->'table', 'is_tenant', false, 'watches', spec->'watch',
        'topic_partitions', spec->'partitions',
        'store_sql', array(select distinct unnest(outdex.texts(spec->'store_sql')) order by 1)))
$$;

-- The JSON of a planned spec has three more members. `traces` is a list of {request, result}. `model_tenant` is the
-- tenant through which a pattern was planned, and `shared_types` is from outdex.shared_types().
create or replace function outdex.shared_types_from_json(spec jsonb) returns outdex.published_column[]
language sql stable as $$
    select array(select c from jsonb_populate_recordset(null::outdex.published_column, spec->'shared_types') c)
$$;
