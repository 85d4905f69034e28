-- Writes the statements of `outdex get`. Start reading at outdex.lookup_plan(). Reads outdex.builds; the statements
-- read one index table.

-- Null if this store has no such index. `shape` is a hash of what decides an entry's place, so stores that give the
-- same shape hold parts of the same index. They differ while only some stores have swapped in a new build.
create or replace function outdex.lookup_state(index_name text) returns json language sql stable security definer
set search_path = pg_catalog, pg_temp as $$
    select json_build_object(
        'name', index, 'definition', definition, 'built', built, 'complete', complete,
        'problem', outdex.shown_problem(problem),
        'enum_keys', outdex.enum_keys_of(index), 'sources', array(select jsonb_object_keys(outdex.sources_of(id))),
        'shape', md5(jsonb_build_array(
            index, definition->'table', definition->'key', definition->'identity', definition->'where',
            definition->'stores', jsonb_path_query_array(definition, '$.compute[*].sql'),
            jsonb_path_query_array(definition, '$.columns[*].name'))::text))
    from outdex.build_states where live and lower(index) = lower(index_name) order by index = index_name desc limit 1
$$;

-- The index table's columns, each with SQL for its `value` in the entry `t`, and for that value `as_text`.
create or replace function outdex.entry_columns(definition jsonb)
returns table (place int, name text, type regtype, collation_name text, value text, as_text text)
language sql stable as $$
    select place, name, known_type, collation_name, value, outdex.as_text(value, known_type)
    from outdex.columns_of(definition), to_regtype(type) known_type, format('t.%I', name) value
$$;

-- The values that put the entries `t` in an order with no ties: the key, the rest of the identity, and the source. If a
-- row can have several entries under one key, their ctid comes last. The texts of these values are an entry's
-- "position", from which the next page goes on.
--
-- `sorted` is the SQL that a part is sorted and bounded by. That is its value, unless it is an enum. For enums, the
-- callers add two members to the definition: `labels`, from outdex.lookup_labels(), and `walked`, the column whose
-- label outdex.lookup_candidates() provides as "outdex label".
create or replace function outdex.lookup_parts(definition jsonb)
returns table (place bigint, name text, value text, as_text text, type text, collated text, direction text,
               is_key boolean, labels text[], sorted text)
language sql stable as $$
    with key as (select place as rank, name, is_descending from outdex.key_columns(definition))
    select row_number() over (order by rank), name, value, as_text, outdex.cast_type(type),
           'collate ' || collation_name, case when is_descending then 'desc' else 'asc' end, is_key, labels,
           outdex.label_rank(case when name = definition->>'walked' then '"outdex label"' else value end,
                             outdex.cast_type(type), labels)
    from (select rank, name, value, as_text, type, collation_name, is_descending, true
          from key join outdex.entry_columns(definition) using (name)
          union all
          select 100 + i.place, name, concat_ws(' ', value, collated), as_text, c.type,
                 case when collated is not null then '"C"' end, false, false
          from outdex.identity_parts(definition) i join outdex.entry_columns(definition) c using (name)
          where name not in (select name from key)
          union all
          select 200, '_source', 't._source collate "C"', 't._source', 'text', '"C"', false, false
          union all
          select 201, 'ctid', 't."outdex place"', 't."outdex place"::text', 'tid', null, false, false
          from outdex.computed_columns(definition) where is_set and name not in (select name from key)
         ) o (rank, name, value, as_text, type, collation_name, is_descending, is_key),
         nullif(outdex.texts(definition->'labels'->name), '{}') labels
$$;

-- SQL for a user's text as a constant of a column's type. It refuses a text that is no value of the type. The type has
-- no modifier, which would cut or round the value.
create or replace function outdex.lookup_constant(given text, type text, name text) returns text language plpgsql as $$
declare
    constant text := format('%L::%s', given, type);
begin
    execute 'select ' || constant;
    return constant;
exception when data_exception or syntax_error or program_limit_exceeded then
    perform outdex.refuse(0, format('column "%s": %s', name, sqlerrm), format('Give a value of type %s', type));
end $$;

create or replace function outdex.lookup_comparison(value text, symbol text, given text, type text, name text,
                                                    labels text[])
returns text language sql as $$
    select format('%s %s %s', value, outdex.operator_for(to_regtype(type), symbol),
                  outdex.label_rank(outdex.lookup_constant(given, type, name), type, labels))
$$;

create or replace function outdex.lookup_equality(value text, given text, type text, name text) returns text
language sql as $$
    select case when given is null then format('pg_catalog.num_nulls(%1$s) = 1 and %1$s is null', value)
                else outdex.lookup_comparison(value, '=', given, type, name, null) end
$$;

-- SQL for a request's values and bounds.
create or replace function outdex.lookup_filter(definition jsonb, request jsonb) returns text language plpgsql as $$
declare
    given int := jsonb_array_length(request->'values');
    is_bounded boolean := request ?| '{min, max}';
begin
    if given + is_bounded::int > jsonb_array_length(definition->'key') then
        perform outdex.refuse(0, case when given > jsonb_array_length(definition->'key')
                                      then format('too many values: got %s', given)
                                      else 'no key column is left for --min or --max' end,
                              format('The key is (%s)', outdex.key_order(definition)));
    end if;
    return (select coalesce(string_agg(condition, ' and '), 'true') from (
        select outdex.lookup_equality(value, request->'values'->>(place::int - 1), type, name)
        from outdex.lookup_parts(definition) where place <= given
        union all
        select outdex.lookup_comparison(sorted, symbol, request->>bound, type, name, labels)
        from outdex.lookup_parts(definition), (values ('min', '>='), ('max', '<=')) b (bound, symbol)
        where place = given + 1 and request ? bound) c (condition));
end $$;

-- Conditions that together select the entries after the position `after`. The request gives values for the first
-- `fixed` parts. For the parts (a, b) and the position (1, 2), the conditions are `a > 1` and `a = 1 and b > 2`, with
-- more for nulls.
--
-- A row comparison would be wrong for nulls and for mixed directions. A single condition with ORs would be right, but
-- its scan could not start in the middle of the B-tree.
create or replace function outdex.lookup_ranges(definition jsonb, after jsonb, fixed int) returns setof text
language sql as $$
    with part as (
        select *, string_agg(outdex.lookup_equality(value, given, type, name) || ' and ', '')
                  over (order by place rows between unbounded preceding and 1 preceding) as tied
        from outdex.lookup_parts(definition), jsonb_array_element_text(after, place::int - 1) given
        where place > fixed and after is not null
    )
    select concat(tied, beyond) from part, unnest(array[
        case when given is not null
             then outdex.lookup_comparison(sorted, case direction when 'asc' then '>' else '<' end,
                                           given, type, name, labels) end,
        case when given is not null and direction = 'asc' and is_key
             then outdex.lookup_equality(value, null, type, name)
             when given is null and direction = 'desc' then format('pg_catalog.num_nulls(%s) = 0', value) end]) beyond
    where beyond is not null
    union all
    select 'true' where after is null
$$;

-- The stores that may hold a request's entries. An entry's store is chosen by the text of its first key column. So if
-- equal values can have different texts, as 1.0 and 1.00 do, all stores must be asked.
create or replace function outdex.lookup_stores(definition jsonb, request jsonb) returns jsonb language plpgsql as $$
declare
    first record;
    spelling text;
    home text;
begin
    select * into first from outdex.entry_columns(definition) where name = outdex.first_key_name(definition);
    if request->'values' = '[]' or not outdex.has_one_spelling(first.type, first.collation_name) then
        return definition->'stores';
    end if;
    execute format('select %L::%s::text', request->'values'->>0, outdex.cast_type(first.type)) into spelling;
    home := outdex.store_for(definition->>'name', spelling);
    -- If a swap has happened meanwhile, that answer is for another list of stores.
    return case when (outdex.live_build(definition->>'name')).definition = definition then jsonb_build_array(home)
                else definition->'stores' end;
end $$;

-- SQL for the "claim" of the entry `t`: the values that decide whether a lookup finds it, and that tell it from its
-- row's other entries. `get --fetch` shows an entry only if the source's row still gives the same claim.
create or replace function outdex.entry_claim(definition jsonb) returns text language sql stable as $$
    select format('row(%s)::text', string_agg(value, ', ' order by place)) from outdex.entry_columns(definition)
    where name in (select name from outdex.key_columns(definition)
                   union all
                   select name from outdex.computed_columns(definition) where outdex.has_set(definition))
$$;

create or replace function outdex.lookup_ordering(definition jsonb) returns text language sql stable as $$
    select string_agg(sorted || ' ' || direction, ', ' order by place) from outdex.lookup_parts(definition)
$$;

-- A query whose rows include the first $1 entries that the request asks for.
--
-- The B-tree has an enum's labels in the order of their text, so sorting by the enum's order would read every entry for
-- each page. So if the first column without a value is an enum, the query steps through the labels that the B-tree has,
-- and reads up to $1 entries for each. The last step gives null, which stands for the entries that have no label.
create or replace function outdex.lookup_candidates(definition jsonb, request jsonb) returns text language plpgsql as $$
declare
    given int := jsonb_array_length(request->'values');
    entries text := format('(select *, ctid as "outdex place" from %I.%I) t', definition->>'schema',
                           definition->>'relation');
    walked text := (select name from outdex.lookup_parts(definition) where place = given + 1 and labels is not null);
    value text := 't.' || quote_ident(walked);
    steps text[] := '{true}';
    pages text;
begin
    if walked is not null then
        definition := definition || jsonb_build_object('walked', walked);
        steps := array[value || ' operator(pg_catalog.=) "outdex label"',
                       format('"outdex label" is null and %s is null', value)];
    end if;
    select string_agg(format('(select * from %s where %s and %s and %s order by %s limit $1)', entries, step,
                             outdex.lookup_filter(definition, request), range, outdex.lookup_ordering(definition)),
                      ' union all ')
    into pages from outdex.lookup_ranges(definition, request->'after', given) range, unnest(steps) step;
    if walked is null then
        return pages;
    end if;
    return format(
        'with recursive "outdex labels" ("outdex label") as ('
        'select (select %1$s from %2$s where %3$s order by 1 limit 1) union all '
        'select (select %1$s from %2$s where %3$s and %1$s operator(pg_catalog.>) "outdex label" order by 1 limit 1) '
        'from "outdex labels" where "outdex label" is not null) select t.* from "outdex labels", lateral (%4$s) t',
        value, entries, outdex.lookup_filter(definition, request - '{min, max}'::text[]), pages);
end $$;

-- `request` is {values: [text or null], min?, max?, after?: position, labels?}. Returns `stores`, which are those to
-- ask, and three statements:
--
--   page     gives the first $1 entries, each with its position, key, claim, source, version, and its columns' texts
--   merge    sorts the positions in the JSON list $1, which come from several stores, and gives their places in it
--   confirm  takes a list of source rows ($1) and a list of claims ($2). For each claim that its row still gives,
--            it gives the place in the list and the columns' texts
create or replace function outdex.lookup_plan(definition jsonb, request jsonb) returns json language plpgsql as $$
declare
    ranked jsonb := definition || jsonb_build_object('labels', outdex.lookup_labels(definition, request));
    candidates text := outdex.lookup_candidates(ranked, request);
    texts text := (select string_agg(as_text, ', ' order by place) from outdex.entry_columns(definition));
    entry_position text;
    merging text;
begin
    select format('pg_catalog.to_json(array[%s])',
                  string_agg(format('(%s) collate "C"', as_text), ', ' order by place)),
           string_agg(outdex.label_rank(format('(p->>%s)::%s %s', place - 1, type, collated), type, labels)
                      || ' ' || direction, ', ' order by place)
    into entry_position, merging from outdex.lookup_parts(ranked);

    return json_build_object(
        'stores', outdex.lookup_stores(definition, request),
        'page', format(
            'select %s, %s, %s, t._source, t._version, %s '
            'from (select * from (%s) t order by %6$s limit $1) t order by %6$s',
            entry_position, outdex.entry_key(definition), outdex.entry_claim(definition), texts, candidates,
            outdex.lookup_ordering(ranked)),
        'merge', format('select n - 1 from pg_catalog.jsonb_array_elements($1) with ordinality l (p, n) order by %s',
                        merging),
        'confirm', format(
            'select distinct on (1) t."outdex n" - 1, %s from (%s offset 0) t '
            'where %s = $2::jsonb->>(t."outdex n"::int - 1) order by 1',
            texts, outdex.entries_of_list(definition - 'stores'), outdex.entry_claim(definition)));
end $$;
