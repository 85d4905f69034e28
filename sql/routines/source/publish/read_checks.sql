-- The relay's queries refer to tables and columns by name, so that no migration is blocked. But a migration may give
-- those names to other tables or columns, and take them back before the fingerprint is next compared. So each query
-- checks that its names still mean what they did when it was written.

-- An SQL condition that is true while the table has its present name. PostgreSQL resolves a regclass literal along with
-- the rest of the statement, and folds the comparison into the plan, so this costs nothing to run.
create or replace function outdex.name_check(relation regclass) returns text language sql stable as $$
    select format('%L::regclass::oid = %L::oid', relation, relation::oid)
$$;

-- The same condition for the indexed table and all that it watches.
create or replace function outdex.names_check(captures outdex.capture[]) returns text language sql stable as $$
    select string_agg(outdex.name_check(relation), ' and ' order by relation)
    from (select distinct relation from unnest(captures)) named
$$;

create or replace function outdex.fail_as_renamed() returns boolean language plpgsql stable as $$
begin
    raise exception 'a table, a column or a definition has been renamed, replaced or changed'
        using errcode = '@SQLSTATE_RENAMED@';
end $$;

-- The query, made to fail unless a condition from outdex.names_check() holds. The condition stands both before and
-- after the query, since renaming a schema takes no lock that would keep the names the same while the statement is
-- parsed.
create or replace function outdex.checking_names(condition text, query text) returns text language sql immutable as $$
    select case when condition is null then query else format(
        E'select "outdex checked".* from (select %1$s) "outdex names" (are_right), (%2$s\n) "outdex checked" '
        'where case when "outdex names".are_right and %1$s then true else outdex.fail_as_renamed() end',
        condition, query) end
$$;

-- A WHERE clause that fails unless the columns that the captures compare still have their numbers and types, and the
-- layout's functions and views their definitions. The type counts because a store's cast would cut or round a value
-- that has outgrown it.
create or replace function outdex.types_check(layout outdex.layout) returns text language plpgsql stable as $$
begin
    return (
        select format('where (select outdex.require_types(%L)%s)',
                      array_agg(distinct row(attrelid, attnum, attname, atttypid, atttypmod, null, null, null
                                            )::outdex.column_fact),
                      case when layout.definitions is not null then format(
                          ' and outdex.require_definitions(%L, %L, %L)',
                          layout.names, layout.schemas, layout.definitions) end)
        from unnest(layout.captures) join pg_attribute on attrelid = relation and attname = any (compared));
end $$;

create or replace function outdex.require_definitions(names name[], schemas name[], digest text) returns boolean
language plpgsql stable as $$
begin
    return case when digest = outdex.definitions_digest(names, schemas) then true else outdex.fail_as_renamed() end;
end $$;

-- The calling statement's locks keep the columns as they are while it runs.
create or replace function outdex.require_types(columns outdex.column_fact[]) returns boolean language plpgsql stable
set plan_cache_mode = force_generic_plan as $$
begin
    return case when exists (
        select from unnest(columns)
        where not exists (select from pg_attribute
                          where attrelid = relation and attname = name::name
                            and (attnum, atttypid, atttypmod) = (number, type, modifier) offset 0))
        then outdex.fail_as_renamed() else true end;
end $$;
