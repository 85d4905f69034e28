-- How a type is named in a store, and how its values become text. Reads catalogs only.

create or replace function outdex.base_type(type oid) returns oid language plpgsql stable as $$
begin
    return (
        select case when typtype = 'd' then outdex.base_type(typbasetype) else oid end from pg_type where oid = type);
end $$;

-- The type to cast a value's text to. It has no modifier and no constraint that could alter or refuse the value.
create or replace function outdex.cast_type(type oid) returns text language sql stable as $$
    select format_type(outdex.base_type(type), -1)
$$;

-- The type that a column has in a store. A domain becomes its base type, and an enum becomes text, so that the store
-- needs neither.
create or replace function outdex.portable_type(type oid, modifier int) returns text language plpgsql stable as $$
begin
    return (
        select case when typtype = 'd' then outdex.portable_type(typbasetype, typtypmod)
                    when typtype = 'e' then 'text'
                    when typcategory = 'A' and typelem <> 0 and typname !~ 'vector$'
                        then outdex.portable_type(typelem, modifier) || '[]'
                    else format_type(oid, modifier) end
        from pg_type where oid = type);
end $$;

-- Whether every value of the type `narrow` is also a value of the type `wide`. Both are names that
-- outdex.portable_type() gives. For a column of the identity, each value must also keep its text: numeric(4,1) fits
-- numeric(6,3), but 1.5 becomes 1.500, which would be another identity.
create or replace function outdex.type_fits(narrow text, wide text, is_identity boolean) returns boolean
language sql immutable as $$
    select narrow = wide or coalesce(n.suffix = w.suffix and case
        when n.name in ('text', 'character varying') and w.name in ('text', 'character varying')
            then w.size is null or n.size <= w.size
        when n.name = w.name and n.name || n.suffix ~ '^(time(stamp)? without|timestamp with) '
            then w.size is null or n.size <= w.size
        when n.name = 'character' and w.name = 'character'
            then n.size < w.size and not is_identity
        when n.name = 'numeric' and w.name = 'numeric'
            then w.size is null
                 or n.size - n.scale <= w.size - w.scale
                    and (n.scale = w.scale or n.scale < w.scale and not is_identity)
        else array_position('{smallint, integer, bigint}', n.name)
             < array_position('{smallint, integer, bigint}', w.name) end, false)
    from outdex.type_name_parts(narrow) n, outdex.type_name_parts(wide) w
$$;

-- Splits a type's name. 'time(3) without time zone[]' has the name 'time', the size 3, and the rest as its suffix. All
-- parts are null for a name of another form.
create or replace function outdex.type_name_parts(type_name text)
returns table (name text, size int, scale int, suffix text) language sql immutable rows 1 as $$
    select part[1], part[2]::int, part[3]::int, part[4]
    from regexp_match(type_name, '^(character varying|[a-z]+)(?:\((\d{1,9})(?:,(-?\d{1,9}))?\))?'
                                 '((?: with[a-z ]+)?(?:\[\])?)$') part
$$;

-- Whether equal values of the type always have the same text, under any settings, and a cast to text gives it.
create or replace function outdex.is_plain(type oid) returns boolean language plpgsql stable as $$
begin
    return outdex.base_type(type) = any ('{int2, int4, int8, text, varchar, uuid}'::regtype[]);
end $$;

-- Whether equal values of a column always have the same text under outdex's own settings. 1.0 and 1.00 do not.
create or replace function outdex.has_one_spelling(type oid, collation_name text) returns boolean
language sql stable as $$
    select (outdex.is_plain(type) or type = any ('{bool, bytea, date, timestamp, timestamptz}'::regtype[]))
       and not exists (select from pg_collation where oid = to_regcollation(collation_name) and not collisdeterministic)
$$;

-- The SET clauses that give a function those settings.
create or replace function outdex.text_setting_clauses() returns text language sql immutable as $$
    select string_agg(format('set %s = %L', split_part(setting, '=', 1), split_part(setting, '=', 2)), ' ')
    from string_to_table('@TEXT_SETTINGS@', ';') setting
$$;

-- SQL for the text of `expression`, as the type's output function writes it. A cast is not always the same: it trims a
-- char(n), and a user may have defined a cast of their own.
create or replace function outdex.as_text(expression text, type oid) returns text language plpgsql stable as $$
begin
    return format(case when outdex.is_plain(type) then '%1$s::text'
                       else 'case when pg_catalog.num_nulls(%1$s) = 0 then pg_catalog.concat(%1$s) end' end,
                  expression);
end $$;

-- SQL for an operator of the type. Generated SQL runs with the file's search path, where a user's operator with a
-- closer match would be chosen over PostgreSQL's own, so the operator is qualified. An extension's `=` is qualified
-- with the extension's schema, since some routines run with a pinned path that lacks it.
create or replace function outdex.operator_for(type oid, symbol text) returns text language plpgsql stable as $$
begin
    return (
        select case when typtype = 'b' and typcategory <> 'A' and typnamespace <> 'pg_catalog'::regnamespace
                    then coalesce((select format('operator(%s.=)', oprnamespace::regnamespace) from pg_operator
                                   where (oprname, oprleft, oprright, oprnamespace) = ('=', t.oid, t.oid, typnamespace)
                                     and symbol = '='), symbol)
                    else format('operator(pg_catalog.%s)', symbol) end
        from pg_type t where oid = outdex.base_type(type));
end $$;

create or replace function outdex.enum_labels(enum oid) returns text[] language sql stable as $$
    select array(select enumlabel::text from pg_enum where enumtypid = enum order by enumsortorder)
$$;

-- The given types, and all the types that they are made of.
create or replace function outdex.types_within(types oid[]) returns oid[] language plpgsql stable as $$
begin
    return (
        with recursive part (type) as (
            select unnest(types)
            union
            select inner_type from part, lateral (select * from pg_type where oid = part.type offset 0) t, lateral (
                values (typbasetype), (typelem)
                union all select atttypid from pg_attribute where attrelid = typrelid and attnum > 0
                union all select rngsubtype from pg_range where t.oid in (rngtypid, rngmultitypid)) i (inner_type)
            where inner_type <> 0)
        select array(select type from part order by 1));
end $$;

-- Returns {name: description} for the composite, range and enum types within the named types. A value's text means the
-- same in two databases only if these agree. For example, a composite value would be read wrongly where the type has
-- its fields in another order.
create or replace function outdex.describe_types(names text[]) returns jsonb language plpgsql stable as $$
begin
    return (
        select coalesce(jsonb_object_agg(format_type(t.oid, null), case typtype
            when 'c' then format('(%s)', (
                select string_agg(format('%I %s', attname, outdex.portable_type(atttypid, atttypmod)), ', '
                                  order by attnum)
                from pg_attribute where attrelid = typrelid and attnum > 0 and not attisdropped))
            when 'e' then format('enum (%s)', (
                select string_agg(quote_literal(enumlabel), ', ' order by enumlabel)
                from pg_enum where enumtypid = t.oid))
            else (select 'range of ' || outdex.portable_type(rngsubtype, -1)
                  from pg_range where rngtypid = t.oid) end), '{}')
        from pg_type t
        where t.oid = any (outdex.types_within(array(select to_regtype(name)::oid from unnest(names) name)))
          and typtype in ('c', 'e', 'r') and typnamespace <> 'pg_catalog'::regnamespace);
end $$;

-- The locale of a row of pg_collation or pg_database, in a spelling that is the same on all servers and versions.
create or replace function outdex.locale_of(entry jsonb) returns text language sql immutable as $$
    select regexp_replace(lower(replace(replace(
        case when provider = 'c' then coalesce(entry->>'collcollate', entry->>'datcollate')
             else provider || ':' || coalesce(entry->>'colllocale', entry->>'colliculocale', entry->>'datlocale',
                                              entry->>'daticulocale', entry->>'collcollate') end,
        '-', ''), '_', '')), '^(posix|b:c)$', 'c')
    from coalesce(entry->>'collprovider', entry->>'datlocprovider', 'c') provider
$$;

create or replace function outdex.default_locale() returns text language plpgsql stable as $$
begin
    return (
        select outdex.locale_of(to_jsonb(d)) from pg_database d where datname = current_database());
end $$;

-- Null for a type that has no collation, and for the database's default.
create or replace function outdex.collation_name(id oid) returns text language plpgsql stable as $$
begin
    return (
        select format('%s.%I', collnamespace::regnamespace, collname) from pg_collation
        where oid = id and collname <> 'default');
end $$;
