-- Reads the lists in an index's definition as typed rows. migrations/004_store_definitions.sql has the definition's
-- shape and the types. Reads no table.

-- `list` is `inputs` or `columns`.
create or replace function outdex.listed_columns(list jsonb) returns setof outdex.index_column
language plpgsql immutable rows 5 as $$
begin
    return query select place::int, c->>'name', c->>'type', c->>'collation'
                 from jsonb_array_elements(list) with ordinality l (c, place);
end $$;

-- The published columns that the index reads.
create or replace function outdex.inputs_of(definition jsonb) returns setof outdex.index_column
language plpgsql immutable rows 5 as $$
begin
    return query select * from outdex.listed_columns(definition->'inputs');
end $$;

-- The index table's columns, without _source and _version.
create or replace function outdex.columns_of(definition jsonb) returns setof outdex.index_column
language plpgsql immutable rows 5 as $$
begin
    return query select * from outdex.listed_columns(definition->'columns');
end $$;

create or replace function outdex.key_columns(definition jsonb) returns setof outdex.key_column
language plpgsql immutable rows 2 as $$
begin
    return query select l.place::int, c.name, c.type, (k->>'descending')::boolean
                 from jsonb_array_elements(definition->'key') with ordinality l (k, place)
                 join outdex.columns_of(definition) c on c.name = k->>'name'
                 order by l.place;
end $$;

create or replace function outdex.computed_columns(definition jsonb) returns setof outdex.computed_column
language plpgsql immutable rows 1 as $$
begin
    return query select place::int, c->>'name', c->>'type', c->>'collation', c->>'sql', (c->>'is_set')::boolean
                 from jsonb_array_elements(definition->'compute') with ordinality l (c, place);
end $$;

-- The clause that compares a type's values by their bytes, or null if the type has no collation.
create or replace function outdex.byte_order(type_name text) returns text language plpgsql stable as $$
begin
    return (select 'collate "C"' from pg_type where oid = to_regtype(type_name) and typcollation <> 0);
end $$;

-- The inputs that make up the identity. Identities are compared by their bytes, and `collated` is the clause for that.
create or replace function outdex.identity_parts(definition jsonb)
returns table (place int, name text, type text, collated text) language plpgsql stable rows 2 as $$
#variable_conflict use_column
begin
    return query
    select place, name, type, outdex.byte_order(type) from outdex.inputs_of(definition)
    where place <= jsonb_array_length(definition->'identity');
end $$;

-- The name of the key's first column. Its value decides an entry's store, and its hash partition.
create or replace function outdex.first_key_name(definition jsonb) returns text language sql immutable as $$
    select definition->'key'->0->>'name'
$$;

-- Whether a computed column returns a set, so that a row may have several entries.
create or replace function outdex.has_set(definition jsonb) returns boolean language sql immutable as $$
    select exists (select from outdex.computed_columns(definition) where is_set)
$$;

-- Whether a row that exists may have no entry in this store.
create or replace function outdex.is_sparse(definition jsonb) returns boolean language sql immutable as $$
    select definition->>'where' is not null or jsonb_array_length(definition->'stores') > 1
        or outdex.has_set(definition)
$$;

-- SQL for all inputs, under their names and with their types. `text_form` is a format that turns an input's place into
-- SQL for its text. For example, 'b.i%s' gives `b.i1::integer as id, b.i2::text collate "C" as town`.
create or replace function outdex.typed_inputs(definition jsonb, text_form text) returns text
language plpgsql immutable as $$
begin
    return (
        select string_agg(format('%s::%s %s as %I', format(text_form, place), type, 'collate ' || collation_name, name),
                          ', ' order by place)
        from outdex.inputs_of(definition));
end $$;

-- SQL for the list of the columns of the entry `t`.
create or replace function outdex.entry_values(definition jsonb) returns text language sql immutable as $$
    select string_agg(format('t.%I', name), ', ' order by place) from outdex.columns_of(definition)
$$;
