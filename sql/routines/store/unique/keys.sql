-- Writes SQL for the keys of a unique index. Reads catalogs only.
--
-- In that SQL a key has two forms. A "typed key" is a row with the columns k1, k2..., which have the types and
-- collations of the index table, and so compare as the entries do. A "stored key" is a hash and an array of texts, as
-- the tables of migrations/004_store_unique.sql have it.

create or replace function outdex.is_unique(definition jsonb) returns boolean language plpgsql immutable as $$
begin
    return coalesce(definition ? 'unique' and not definition ? 'is_leftover', false);
end $$;

-- A value's text under outdex's own settings, whatever the session's are. A boolean is spelled as its cast spells it,
-- since that is the text by which an entry's store is chosen.
create or replace function outdex.standard_text(value anyelement) returns text language plpgsql stable as $$
begin
    return case when pg_typeof(value) = 'bool'::regtype then value::text
                when num_nulls(value) = 0 then concat(value) end;
end $$;
select outdex.run_now(array['alter function outdex.standard_text ' || outdex.text_setting_clauses()]);

create or replace function outdex.is_hashable(type_name text) returns boolean language plpgsql stable as $$
begin
    execute format('select hash_record_extended(row(null::%s), 0)', type_name);
    return true;
exception when undefined_function then
    return false;
end $$;

-- The key's columns. `cast_to` is the type that a text is read as. It has the column's modifier if that rounds a value,
-- as the source did when it stored the row, but not if the modifier would cut a string short.
create or replace function outdex.key_types(definition jsonb)
returns table (place int, type regtype, cast_to text, collated text) language sql stable rows 2 as $$
    select k.place, known_type,
           case when element.typcategory in ('S', 'V') then outdex.cast_type(known_type) else c.type end,
           case when t.typcollation <> 0 then 'collate ' || coalesce(collation_name, 'pg_catalog."default"') end
    from outdex.key_columns(definition) k join outdex.columns_of(definition) c using (name),
         to_regtype(c.type) known_type join pg_type t on t.oid = known_type
         join pg_type element on element.oid = case t.typcategory when 'A' then t.typelem else t.oid end
$$;

-- A query for the typed key whose texts are in the array that the SQL `texts` gives.
create or replace function outdex.typed_key(definition jsonb, texts text) returns text language sql stable as $$
    select 'select ' || string_agg(format('(%1$s)[%2$s]::%3$s %4$s as k%2$s', texts, place, cast_to, collated),
                                   ', ' order by place)
    from outdex.key_types(definition)
$$;

-- A query for the typed keys of the entries in `entries`, with the columns `extra` of the entry `t`. It leaves out the
-- keys that have a NULL, since those are never duplicates.
create or replace function outdex.keys_of_entries(definition jsonb, entries text, extra text default '') returns text
language sql stable as $$
    select format('select %s %s from %s t where pg_catalog.num_nulls(%s) = 0',
                  string_agg(format('t.%I as k%s', name, place), ', ' order by place), extra, entries,
                  string_agg(format('t.%I', name), ', '))
    from outdex.key_columns(definition)
$$;

-- SQL for the columns `hash` and `key` of the typed key `k`. The few types that have no hash function, such as money
-- and bit, give equal values the same text, so that is hashed instead.
create or replace function outdex.stored_key(definition jsonb) returns text language sql stable as $$
    select format('pg_catalog.hash_record_extended(row(%s), 0) as hash, array[%s] as key',
                  string_agg(case when outdex.is_hashable(cast_to) then 'k.k' || place else spelled end,
                             ', ' order by place),
                  string_agg(spelled, ', ' order by place))
    from outdex.key_types(definition),
         format(case when outdex.is_plain(type) then 'k.k%s::text' else 'outdex.standard_text(k.k%s)' end
                || ' collate "C"', place) spelled
$$;

-- SQL that is true if the typed keys `e` and `k` are equal.
create or replace function outdex.keys_equal(definition jsonb) returns text language sql stable as $$
    select string_agg(format('e.k%1$s %2$s k.k%1$s', place, outdex.operator_for(type, '=')), ' and ' order by place)
    from outdex.key_types(definition)
$$;

-- Whether two arrays of texts are the same key, as 1.0 and 1.00 are.
create or replace function outdex.is_same_key(definition jsonb, one text[], other text[]) returns boolean
language plpgsql stable as $$
declare
    is_same boolean := one = other;
begin
    if not is_same then
        execute format('select %s from (%s) e, (%s) k', outdex.keys_equal(definition),
                       outdex.typed_key(definition, '$1'), outdex.typed_key(definition, '$2'))
        into is_same using one, other;
    end if;
    return is_same;
end $$;

-- What a key says about a row. Two definitions with the same meaning have the same keys, though perhaps in other types.
create or replace function outdex.key_meaning(definition jsonb) returns text[] language sql immutable as $$
    select (definition->>'table') || array_agg(coalesce(sql, quote_ident(name)) order by k.place)
    from outdex.key_columns(definition) k left join outdex.computed_columns(definition) using (name)
$$;

-- Notes a mistake if equal keys could belong in different stores, since each of those stores would grant the key.
create or replace function outdex.check_unique(definition jsonb, line anyelement) returns void language sql as $$
    select outdex.note_mistake(
        line, format('a unique index cannot have several stores if its key begins with "%s", since equal values of '
                     'that column can be spelled differently, and the spelling chooses the store', name),
        'Under `compute`, give the key one spelling, as `lower(email::text) collate "C"` does; or use one store')
    from outdex.columns_of(definition)
    where outdex.is_unique(definition) and jsonb_array_length(definition->'stores') > 1
      and name = outdex.first_key_name(definition) and not outdex.has_one_spelling(to_regtype(type), collation_name)
$$;
