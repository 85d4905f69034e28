-- A table whose schema is a pattern, such as tenant_*.users, stands for one table in each schema that matches. Its
-- identity begins with `_schema`. This works out the spec of each such tenant, and the types that they all share.

-- In a pattern, a star stands for any text.
create or replace function outdex.like_pattern(pattern text) returns text language sql immutable as $$
    select replace(regexp_replace(pattern, '[\\%_]', '\\\&', 'g'), '*', '%')
$$;

create or replace function outdex.is_excluded(pattern outdex.spec, schema text) returns boolean
language sql immutable as $$
    select schema like any (array(select outdex.like_pattern(unnest(pattern.excluded_schemas))))
$$;

create or replace function outdex.matching_tables(pattern outdex.spec) returns table (schema text, relation oid)
language sql stable as $$
    select nspname::text, c.oid from pg_class c join pg_namespace n on n.oid = relnamespace
    where relname = pattern.table_name::name and relkind in ('r', 'p', 'v', 'm', 'f')
      and nspname like (select outdex.like_pattern(pattern.schema_name))
      and nspname not like all (array(select outdex.like_pattern(unnest(pattern.excluded_schemas))))
      and nspname !~ '^(pg_|outdex$|information_schema$)'
$$;

-- The spec's form of `exclude_schemas`. A name with no quotes also stands for its lower-case form, unless some schema
-- matches it as it is written.
create or replace function outdex.plan_exclusions(settings jsonb) returns text[] language sql stable as $$
    select array_agg(distinct pattern order by pattern)
    from unnest(outdex.texts(settings->'exclude_schemas')) written, unnest(array[
        outdex.unquoted(written),
        case when written = outdex.unquoted(written)
                  and not exists (select from pg_namespace where nspname like outdex.like_pattern(written))
             then lower(written) end]) pattern
    where pattern is not null
$$;

-- From now on in this transaction, the file's SQL finds this tenant's tables first. Null is no tenant.
create or replace function outdex.enter_tenant(schema text) returns void language sql as $$
    select set_config('outdex.tenant', coalesce(schema, ''), true)
$$;

-- The pattern's spec, made specific to one tenant. With a null tenant it returns the spec as it is.
--
-- A watched table that `is_own` is the tenant's if the tenant has one. If not, it is the shared table in the schema
-- that the watch names.
create or replace function outdex.tenant_spec(pattern outdex.spec, tenant text) returns outdex.spec
language plpgsql stable as $$
declare
    spec outdex.spec := pattern;
begin
    if tenant is null then
        return pattern;
    end if;
    spec.pattern := pattern.schema_name;
    spec.schema_name := tenant;
    spec.has_tenants := false;
    spec.is_tenant := true;
    spec.watches := array(
        select row(case when is_own and (schema_name = pattern.schema_name
                                         or outdex.table_in(tenant, table_name) is not null)
                        then tenant else schema_name end, table_name, sql, is_own)::outdex.watch
        from unnest(pattern.watches));
    return spec;
end $$;

-- The tenants against which the file is checked: one for each set of columns, the commonest first. For a plain table it
-- gives one null.
create or replace function outdex.model_tenants(spec outdex.spec) returns setof text language plpgsql stable as $$
begin
    return query
    (select (array_agg(schema order by schema collate "C"))[1]
     from outdex.matching_tables(spec) join pg_class c on c.oid = relation where spec.has_tenants
     group by relkind, relpersistence, pg_has_role(relowner, 'usage'),
              array(select attname from pg_attribute where attrelid = relation and attnum > 0 and not attisdropped
                    order by 1),
              exists (select from pg_index where indrelid = relation and indisprimary)
     order by count(*) desc, 1 limit 20)
    union all
    select null where not spec.has_tenants;
end $$;

-- The type and the collation under which all tenants publish each column. It is the type that most of them have,
-- widened as far as any has widened it. `derived` has the columns under `derive`, as one tenant has them.
create or replace function outdex.shared_types(pattern outdex.spec, derived outdex.published_column[])
returns outdex.published_column[] language plpgsql stable as $$
declare
    shared outdex.published_column[] :=
        derived || row('_schema', 'text', 'pg_catalog."C"', null, null)::outdex.published_column;
    seen record;
    place int;
    chosen outdex.published_column;
    is_identity boolean;
begin
    for seen in
        select name, outdex.portable_type(type, modifier) as type, outdex.collation_name(collated) as collated, tenants
        from (select outdex.published_name(relation, pattern.renamed, attname), atttypid, atttypmod, attcollation,
                     count(*)
              from outdex.matching_tables(pattern) join pg_attribute on attrelid = relation
              where attnum > 0 and not attisdropped group by 1, 2, 3, 4) c (name, type, modifier, collated, tenants)
        union all
        select c.name, c.type, null, 0
        from outdex.tables p join outdex.tenants t on t.table_id = p.id, unnest((t.layout).columns) c
        where p.name = outdex.name_of(pattern) and c.type is not null and c.name in (select name from unnest(derived))
        order by tenants desc, 2, 3
    loop
        place := (select ordinality from unnest(shared) with ordinality where name = seen.name limit 1);
        chosen := shared[place];
        is_identity := seen.name = any (pattern.identity);
        if place is null then
            shared := shared || row(seen.name, seen.type, seen.collated, null, null)::outdex.published_column;
        elsif not outdex.type_fits(seen.type, chosen.type, is_identity)
              and outdex.type_fits(chosen.type, seen.type, is_identity) then
            chosen.type := seen.type;
            shared[place] := chosen;
        end if;
    end loop;
    return shared;
end $$;
