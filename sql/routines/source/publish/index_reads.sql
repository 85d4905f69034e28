-- Writes the statements with which `verify`, the audit and `get --fetch` read the rows of one index. They find a row
-- and render its values in the same way as the relay. An index's `inputs` are the published columns that it reads, with
-- those of the identity first.

-- Returns {problem}, or these statements. In the first three, $1 is a JSON list of keys.
--   check    For each key in turn: the inputs as the text of an array, their hash, and the transaction that wrote the
--            row. The text is null if the row is gone, and empty if it has more than $2 bytes.
--   fetch    For each key in turn: the inputs, and the whole row as a JSON object of texts.
--   absent   Those of the keys that name no row.
--   scan_first, scan_next       A page of keys, as JSON. The parameters are those of outdex.scan_query().
--   inputs_first, inputs_next   See outdex.inputs_page_query().
--   touch    Reads nothing, but fails if the table cannot be read.
create or replace function outdex.reading_statements(definition jsonb) returns json language plpgsql stable as $$
declare
    keys constant text :=
        'pg_catalog.json_array_elements_text($1::json) with ordinality "outdex keys" ("outdex key", "outdex n")';
    json_page constant text := 'select pg_catalog.to_json(keys) from (%s) page (keys, size, last)';
    input_names text[] := outdex.input_names(definition);
    known outdex.tables := (select t from outdex.tables t where name = definition->>'table');
    spec outdex.spec := known.spec;
    problem text := outdex.obstacle_to_reading(known, definition);
    relation regclass;
    the_row text;
    inputs text;
begin
    if problem is not null then
        return json_build_object('problem', problem);
    elsif spec.has_tenants then
        return outdex.tenant_reading_statements(known.id, spec, input_names);
    end if;
    relation := outdex.relation_of(spec);
    the_row := format('from %s where %s offset 0', relation,
                      outdex.key_match(relation, outdex.present_identity(spec), quote_ident(spec.table_name)));
    select format('array[%s]::text', string_agg(format('(%s) collate "C"', outdex.column_text(spec, name)), ', '
                                                order by place))
    into inputs from unnest(input_names) with ordinality i (name, place);

    return json_build_object(
        'check', format(
            'select case when pg_catalog.octet_length(inputs) > $2::int then '''' else inputs end, '
            'pg_catalog.hashtextextended(inputs, 0), writer from %s left join lateral (select %s, %s %s) '
            '"outdex row" (inputs, writer) on true order by "outdex n"', keys, inputs,
            outdex.with_readable_writer(format('%I.xmin ', spec.table_name), spec.table_name, relation), the_row),
        'fetch', format(
            'select "outdex row".* from %s left join lateral (select %s, %s %s) "outdex row" on true '
            'order by "outdex n"', keys, inputs, outdex.whole_row_text(spec), the_row),
        'absent', format('select "outdex key" from %s where not exists (select %s)', keys, the_row),
        'scan_first', format(json_page, (known.layout).queries.first_page_sql),
        'scan_next', format(json_page, (known.layout).queries.next_page_sql),
        'inputs_first', outdex.inputs_page_query(spec, input_names, true),
        'inputs_next', outdex.inputs_page_query(spec, input_names, false),
        'touch', format('select from %s limit 0', relation),
        'has_watches', cardinality((known.layout).watched) > 0,
        'rows', outdex.estimate_rows(known.id));
end $$;

create or replace function outdex.input_names(definition jsonb) returns text[] language sql immutable as $$
    select outdex.texts(jsonb_path_query_array(definition, '$.inputs[*].name'))
$$;

-- Why this source cannot give an index's inputs, or null.
create or replace function outdex.obstacle_to_reading(known outdex.tables, definition jsonb) returns text
language sql stable as $$
    select case
        when known.id is null then format('table %s is not captured', definition->>'table')
        when (known.layout).problem is not null then (known.layout).problem
        when not (known.spec).has_tenants and outdex.relation_of(known.spec) is null
            then outdex.obstacle_to_capture((known.spec).schema_name, (known.spec).table_name)
        when (known.spec).identity <> outdex.texts(definition->'identity')
            then 'the table''s identity is being redefined'
        else (select min(coalesce(fault, format('column "%s" is not published any more', name)))
              from unnest(outdex.input_names(definition)) name left join unnest((known.layout).columns) using (name)
              where type is null) end
$$;

-- SQL for the text of a column, or of a derived column. A derived column may be a join, so it is evaluated only once.
create or replace function outdex.column_text(spec outdex.spec, name text) returns text language sql stable as $$
    select case when spec.derive ? name
        then format(E'(select %s from (select (%s\n) offset 0) "outdex derived" (value))',
                    outdex.as_text('"outdex derived".value', null), outdex.derive_sql(spec, name))
        else outdex.as_text(format('%I.%I', spec.table_name, present), (
            select atttypid from pg_attribute where attrelid = outdex.relation_of(spec) and attname = present)) end
    from unnest(outdex.present_names(spec, array[name])) present
$$;

-- SQL for the whole row as a JSON object of texts.
create or replace function outdex.whole_row_text(spec outdex.spec) returns text language sql stable as $$
    select format('(select pg_catalog.row_to_json("outdex whole".*)::text from (select %s) "outdex whole")',
                  string_agg(format('%s as %I', outdex.as_text(format('%I.%I', spec.table_name, attname), atttypid),
                                    attname), ', ' order by attnum))
    from pg_attribute where attrelid = outdex.relation_of(spec) and attnum > 0 and not attisdropped
$$;

-- Reads the $2 rows after the key $1, in the order of the relay's scans. Gives their number, the bytes of the widest,
-- the last key, and for each input an array of its texts. Rows of more than $3 bytes are left out of those arrays.
create or replace function outdex.inputs_page_query(spec outdex.spec, input_names text[], is_first boolean) returns text
language sql stable as $$
    with input as (
        select string_agg(format('i%s[total]', place), ', ' order by place)
                   filter (where place <= cardinality(spec.identity)) as last_key,
               string_agg('i' || place, ', ' order by place) as names,
               string_agg(format('pg_catalog.array_agg(i%1$s) filter (where size <= $3::int8) as i%1$s', place), ', ')
                   as arrays,
               string_agg(format('coalesce(pg_catalog.octet_length(i%s), 0)::int8', place), ' + ') as size,
               string_agg(format('(%s) collate "C" as i%s', outdex.column_text(spec, name), place), ', ') as texts
        from unnest(input_names) with ordinality i (name, place)
    )
    select format(
        'select total::text, widest::text, %s, %s from (select pg_catalog.count(*)::int as total, '
        'pg_catalog.max(size) as widest, %s from (select *, %s as size from ('
        'select %s from %s where %s order by %s limit $2::int) page offset 0) sized) arrays',
        format(case when cardinality(spec.identity) = 1 then '%s' else 'array[%s]::text' end, last_key), names, arrays,
        size, texts, outdex.relation_of(spec), case when is_first then '$1::text is null' else comparison end, ordering)
    from input, outdex.scan_order(spec, '>', '$1::text', quote_ident(spec.table_name))
$$;

-- outdex.reading_statements() for a table that has tenants. `check` gives "?" for a row that its tenant cannot give,
-- and the added member `left_out` says why.
create or replace function outdex.tenant_reading_statements(the_table int, spec outdex.spec, input_names text[])
returns json language plpgsql stable as $$
declare
    keys constant text := 'array(select pg_catalog.json_array_elements_text($1::json))';
    width int := cardinality(spec.identity);
    names text[] := input_names[width + 1:];
    page text := format('array(select key from outdex.tenant_keys(%s, $1::text, $2::int, null, false))', the_table);
    inputs text[] := array(select case when place > width then format('texts[%s]', place - width)
                                       else format('("outdex key"::text[])[%s]', place) end
                           from generate_series(1, cardinality(input_names)) place);
    -- A template that still needs the keys, the names and the most bytes.
    rows text := format('(select *, case when texts is not null then array[%s]::text end as inputs '
                        'from outdex.tenant_rows(%s, %%s, %%L, %%s, false)) r',
                        array_to_string(inputs, ', '), the_table);
    inputs_page text := format(
        'select pg_catalog.count(*)::text, pg_catalog.max(size)::text, (pg_catalog.array_agg("outdex key"))'
        '[pg_catalog.count(*)], %s from (select *, case when pg_catalog.cardinality(texts) > %s then 2 * $3::int8 '
        'else coalesce(pg_catalog.octet_length(inputs), 0) end as size from %s order by "outdex n") page',
        (select string_agg(format('pg_catalog.array_agg(%s) filter (where texts is not null)', input), ', ')
         from unnest(inputs) input), cardinality(names), format(rows, page, names, '$3::int8'));
begin
    return json_build_object(
        'check', format(
            'select case when not is_known or lacks is not null then ''?'' when pg_catalog.cardinality(texts) > %s '
            'then '''' else inputs end, pg_catalog.hashtextextended(inputs, 0), writer from %s order by "outdex n"',
            cardinality(names), format(rows, keys, names, '$2::int')),
        'fetch', format(
            'select case when is_known and lacks is null then inputs else outdex.refuse_unread(%s, "outdex key") end, '
            'texts[%s] from %s order by "outdex n"',
            the_table, cardinality(names) + 1, format(rows, keys, names || ''::text, 1 << 30)),
        'absent', format(
            'select "outdex key" from outdex.tenant_rows(%s, %s, ''{}'', 0, false) where is_known and texts is null',
            the_table, keys),
        'scan_first', format('select pg_catalog.to_json(%s)', page),
        'scan_next', format('select pg_catalog.to_json(%s)', page),
        'inputs_first', inputs_page, 'inputs_next', inputs_page, 'touch', 'select',
        'has_watches', exists (select from outdex.tenants where table_id = the_table and cardinality(homes) > 1),
        'rows', outdex.estimate_rows(the_table),
        'left_out', (select format('tenant %s: %s', schema, outdex.as_sentences(coalesce(problem, fault)))
                     from outdex.tenants
                     where table_id = the_table
                       and (problem is not null or fault is not null and not outdex.given_columns(layout) @> names)
                     order by schema limit 1));
end $$;

-- Raises the reason why the tenant of a key cannot be read.
create or replace function outdex.refuse_unread(the_table int, key text) returns text language sql as $$
    select outdex.refuse(0, format('tenant %s is not followed: %s', schema, coalesce(problem, fault)), null)
    from outdex.tenants where table_id = the_table and schema = (key::text[])[1];
    select null::text
$$;
