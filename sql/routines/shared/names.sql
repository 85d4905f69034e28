-- Finds the tables and columns that the file names. A name matches as it is written, or else if exactly one name
-- matches it when case is ignored. Reads catalogs only.

create or replace function outdex.unquoted(name text) returns text language sql immutable as $$
    select case when name ~ '^"([^"]|"")+"$' then replace(substr(name, 2, length(name) - 2), '""', '"') else name end
$$;

-- Returns the array {schema, name}. The schema is null if the file gives none.
create or replace function outdex.split_name(written text) returns text[] language sql immutable as $$
    select coalesce((select array[outdex.unquoted(part[1]), outdex.unquoted(part[2])]
                     from regexp_match(written, '^("(?:[^"]|"")+"|[^."]+)\.(.+)$') part where part is not null),
                    array[null, outdex.unquoted(written)])
$$;

-- The {schema, name} pairs that a table's name in the file may mean. A dot may also be part of the name.
create or replace function outdex.spellings(written text) returns table (schema text, name text)
language sql immutable as $$
    select null, outdex.unquoted(written) union select part[1], part[2] from outdex.split_name(written) part
$$;

-- Null if no table matches, or if several match equally well. An exact match comes first, and is found by an index.
-- Only a match in another letter case needs a scan of all tables.
create or replace function outdex.find_table(written text) returns regclass language plpgsql stable as $$
declare
    path text[] := (select schemas from outdex.installation where part = 'source');
    kinds "char"[] := '{r, p, v, m, f}';
begin
    return coalesce((
        select c.oid
        from outdex.spellings(written) s, lateral (select * from pg_class where relname = s.name::name offset 0) c
        join pg_namespace n on n.oid = relnamespace
        where relname = s.name and relkind = any (kinds) and coalesce(nspname = s.schema, nspname = any (path))
        order by array_position(path, nspname::text) limit 1
    ), (
        with candidate as (
            select c.oid, relname, array_position(path, nspname::text) as rank
            from outdex.spellings(written) s
            join pg_class c on lower(relname::text collate "default") = lower(s.name) and relkind = any (kinds)
            join pg_namespace n on n.oid = relnamespace
            where coalesce(lower(nspname::text collate "default") = lower(s.schema), nspname = any (path)))
        select oid from candidate
        where (select count(distinct relname) = 1 and count(*) = greatest(count(distinct rank), 1) from candidate)
        order by rank limit 1));
end $$;

-- Returns the name in `known` that matches. If there is none, it notes a mistake about `place`, and gives null.
create or replace function outdex.find_column(written text, known text[], place text, line anyelement) returns text
language plpgsql as $$
declare
    matches text[] := array(select name from unnest(known) name
                            where lower(name collate "default") = lower(outdex.unquoted(written) collate "default"));
begin
    if written = any (known) then
        return written;
    elsif outdex.unquoted(written) = any (known) then
        return outdex.unquoted(written);
    elsif cardinality(matches) <> 1 then
        perform outdex.note_mistake(line, format('%s has no column "%s"', place, outdex.unquoted(written)),
                                    'Its columns are ' || array_to_string(known, ', '));
        return null;
    end if;
    return matches[1];
end $$;

create or replace function outdex.column_names(relation regclass) returns text[] language plpgsql stable as $$
begin
    return array(select attname::text from pg_attribute
                 where attrelid = relation and attnum > 0 and not attisdropped order by attnum);
end $$;

create or replace function outdex.without_repeats(names text[]) returns text[] language plpgsql immutable as $$
begin
    return array(select name from unnest(names) with ordinality n (name, place) where name is not null
                 group by name order by min(place));
end $$;
