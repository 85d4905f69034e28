-- SQL that makes and takes apart the key of a row.
--
-- In the outbox and in the relay's queries, a key is a text. For an identity of one column it is that column's text, as
-- in `7`. Otherwise it is the text of an array of the columns' texts, as in `{7,eu}`. A watched table's key is always
-- an array, since its values may be null. Generated queries call the key "outdex key", a name that no user's column
-- has.

-- The columns of a key, with their types and with SQL for the text of each. A tenant's key has `_schema` in its first
-- place, which is no column and so is not among these.
create or replace function outdex.key_parts(relation regclass, names text[], is_watched boolean default false)
returns table (place bigint, name text, type oid, collated text, part text) language plpgsql stable as $$
#variable_conflict use_column
begin
    return query
    select place, name, atttypid,
           'collate ' || coalesce(outdex.collation_name(attcollation),
                                  case when attcollation <> 0 then '"default"' end),
           case when cardinality(names) = 1 and not is_watched then '"outdex key"'
                else format('("outdex key"::text[])[%s]', place) end
    from unnest(names) with ordinality n (name, place) join pg_attribute on attrelid = relation and attname = name;
end $$;

-- A select list that turns "outdex key" into columns with their own names and types.
create or replace function outdex.typed_key(relation regclass, names text[], is_watched boolean default false)
returns text language sql stable as $$
    select string_agg(format('%s::%s %s as %I', part, outdex.cast_type(type), collated, name), ', ')
    from outdex.key_parts(relation, names, is_watched)
$$;

-- SQL for the key of the row called `alias`.
create or replace function outdex.key_of(relation regclass, names text[], alias text) returns text
language plpgsql stable as $$
begin
    return (
        select format(case when cardinality(names) = 1 then '%s' else 'array[%s]::text[]::text' end,
                      concat_ws(', ', tenant, texts))
        from (select case when names[1] = '_schema' and min(place) is distinct from 1
                          then 'pg_catalog.current_setting(''outdex.tenant'')' end,
                     string_agg(outdex.as_text(format('%s.%I', alias, name), type), ', ' order by place)
              from outdex.key_parts(relation, names)) k (tenant, texts));
end $$;

-- A condition that is true of the one row whose key is "outdex key". An identity is its text: 1.0 does not match 1.00.
create or replace function outdex.key_match(relation regclass, names text[], alias text) returns text
language plpgsql stable as $$
begin
    return (
        select string_agg(format('%1$s::%2$s %5$s %3$s::%2$s %4$s', value, outdex.cast_type(type), part, collated,
                                 outdex.operator_for(type, '='))
            || case when outdex.is_plain(type) and collated is null then ''
                    else format(' and %s collate "C" = %s', outdex.as_text(value, type), part) end, ' and ')
        from outdex.key_parts(relation, names), format('%s.%I', alias, name) value);
end $$;

-- The pieces for a scan of the table, called `alias`, in the order of its unique index:
--   ordering, backwards  the lists to sort by
--   comparison           compares the row, by the operator `symbol`, with the key that the SQL `parameter` gives
create or replace function outdex.scan_order(spec outdex.spec, symbol text, parameter text, alias text default 't',
                                             out ordering text, out backwards text, out comparison text)
language sql stable as $$
    select string_agg(format('%s.%I', alias, name), ', ' order by rank),
           string_agg(format('%s.%I desc', alias, name), ', ' order by rank),
           format('(%s) %s (%s)',
                  string_agg(format('%s.%I::%s', alias, name, outdex.cast_type(type)), ', ' order by rank),
                  min(outdex.operator_for(type, symbol) collate "C"),  -- unqualified, if any column needs that
                  string_agg(format('%s::%s', replace(part, '"outdex key"', parameter), outdex.cast_type(type)), ', '
                             order by rank))
    from outdex.relation_of(spec) relation, outdex.present_identity(spec) identity,
         outdex.key_parts(relation, identity), array_position(outdex.unique_key(relation, identity), name) rank
    where rank is not null
$$;

-- SQL that reads the xmin of the row `alias`, as this session may run it. A role that may select only some of a table's
-- columns may not select its system columns, and gets a null instead. No result depends on that value, only speed.
create or replace function outdex.with_readable_writer(sql text, alias text, relation oid) returns text
language plpgsql stable as $$
begin
    return case when has_column_privilege(relation, 'xmin', 'select') then sql
                else replace(sql, format('%I.xmin ', alias), 'null::xid ') end;
end $$;
