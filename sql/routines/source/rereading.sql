-- Writes the statements with which `verify`, the audit and `get --fetch` read an index's rows. They find a row, and render
-- its values, as the relay's queries do. Reads outdex.tables, outdex.captures and the catalogs.

-- Why this source cannot give what an index takes in, or null.
create or replace function outdex.obstacle_to_reading(spec jsonb, layout jsonb, definition jsonb) returns text
language sql stable as $$
    select case
        when spec is null then format('table %s is not captured', definition->>'table')
        when layout ? 'problem' then layout->>'problem'
        when outdex.relation_of(spec) is null and not spec ? 'has_tenants' then outdex.obstacle_to_capture(spec)
        when spec->'identity' <> definition->'identity' then 'the table''s identity is being redefined'
        else (select min(coalesce(layout->'faults'->>name, format('column "%s" is not published any more', name)))
              from jsonb_to_recordset(definition->'inputs') i (name text) where not layout->'columns' ? name) end
$$;

-- SQL for the text of one of the table's columns, or of a derived one. That may be a join, so it is worked out only once.
create or replace function outdex.column_text(spec jsonb, name text) returns text language sql stable as $$
    select case when spec->'derive' ? name
        then format(E'(select %s from (select (%s\n) offset 0) "outdex derived" (value))',
                    outdex.as_text('"outdex derived".value', null), spec->'derive'->>name)
        else outdex.as_text(format('%I.%I', spec->>'table', name),
                            (select atttypid from pg_attribute where attrelid = outdex.relation_of(spec) and attname = name))
        end
$$;

-- SQL for the whole row as a JSON object of texts.
create or replace function outdex.whole_row_text(spec jsonb) returns text language sql stable as $$
    select format('(select pg_catalog.row_to_json("outdex whole".*)::text from (select %s) "outdex whole")',
                  string_agg(format('%s as %I', outdex.column_text(spec - 'derive', name), name), ', '))
    from unnest(outdex.column_names(outdex.relation_of(spec))) name
$$;

-- The $2 rows after the key $1, in the order of the relay's scan. Gives their number, the bytes of the widest, the last
-- key, and an array of each input's texts. Rows of more than $3 bytes are left out of those.
create or replace function outdex.inputs_page_query(spec jsonb, definition jsonb, is_first boolean) returns text
language sql stable as $$
    select format(
        'select total::text, widest::text, %s, %s from (select pg_catalog.count(*)::int as total, '
        'pg_catalog.max(size) as widest, %s from (select *, %s as size from ('
        'select %s from %s where %s order by %s limit $2::int) page offset 0) sized) arrays',
        format(case when cardinality(identity) = 1 then '%s' else 'array[%s]::text' end, i.last_key), i.names, i.arrays,
        i.size, i.texts, relation, case when is_first then '$1::text is null' else k.after end, k.ordering)
    from outdex.relation_of(spec) relation, outdex.texts(spec->'identity') identity, lateral (
        select string_agg(format('i%s[total]', place), ', ' order by place) filter (where place <= cardinality(identity)),
               string_agg('i' || place, ', ' order by place),
               string_agg(format('pg_catalog.array_agg(i%1$s) filter (where size <= $3::int8) as i%1$s', place), ', '),
               string_agg(format('coalesce(pg_catalog.octet_length(i%s), 0)::int8', place), ' + '),
               string_agg(format('(%s) collate "C" as i%s', outdex.column_text(spec, input->>'name'), place), ', ')
        from jsonb_array_elements(definition->'inputs') with ordinality i (input, place)
    ) i (last_key, names, arrays, size, texts), lateral (
        select format('(%s) %s (%s)', string_agg(format('%I::%s', name, outdex.cast_type(type)), ', ' order by rank),
                      min(outdex.operator_for(type, '>') collate "C"),
                      string_agg(format('%s::%s', replace(part, '"outdex key"', '$1::text'), outdex.cast_type(type)), ', '
                                 order by rank)),
               string_agg(format('%I.%I', spec->>'table', name), ', ' order by rank)
        from outdex.key_parts(relation, identity), array_position(outdex.unique_key(relation, identity), name) rank
        where rank is not null
    ) k (after, ordering)
$$;

-- Returns {problem}, or these. $1 is a JSON list of keys.
--   check   for each key in turn: the inputs as the text of an array (null if the row is gone, empty if they have more
--           than $2 bytes), their hash, and the transaction that wrote the row
--   fetch   for each key in turn: the inputs, and the whole row as a JSON object of texts
--   absent  those of the keys that name no row
--   scan_first, scan_next   a page of keys as JSON; the parameters are those of the relay's scan
--   inputs_first, inputs_next
--   touch   reads nothing, but fails if the table cannot be read
create or replace function outdex.reading_statements(definition jsonb) returns json language plpgsql stable as $$
declare
    keys constant text := 'pg_catalog.json_array_elements_text($1::json) with ordinality "outdex keys" '
                          '("outdex key", "outdex n")';
    known record;
    relation regclass;
    the_row text;
    inputs text;
begin
    select * into known from outdex.tables join outdex.captures using (id) where name = definition->>'table';
    if outdex.obstacle_to_reading(known.spec, known.layout, definition) is not null then
        return json_build_object('problem', outdex.obstacle_to_reading(known.spec, known.layout, definition));
    elsif known.spec ? 'has_tenants' then
        return outdex.tenant_reading_statements(known.id, known.spec, definition);
    end if;
    relation := outdex.relation_of(known.spec);
    the_row := format('from %s where %s offset 0', relation,
                      outdex.key_match(relation, outdex.texts(known.spec->'identity'), quote_ident(known.spec->>'table')));
    select format('array[%s]::text', string_agg(format('(%s) collate "C"', outdex.column_text(known.spec, input->>'name')),
                                                ', ' order by place))
    into inputs from jsonb_array_elements(definition->'inputs') with ordinality i (input, place);

    return json_build_object(
        'check', format(
            'select case when pg_catalog.octet_length(inputs) > $2::int then '''' else inputs end, '
            'pg_catalog.hashtextextended(inputs, 0), writer from %s left join lateral (select %s, %I.xmin %s) '
            '"outdex row" (inputs, writer) on true order by "outdex n"', keys, inputs, known.spec->>'table', the_row),
        'fetch', format(
            'select "outdex row".* from %s left join lateral (select %s, %s %s) "outdex row" on true order by "outdex n"',
            keys, inputs, outdex.whole_row_text(known.spec), the_row),
        'absent', format('select "outdex key" from %s where not exists (select %s)', keys, the_row),
        'scan_first', format('select pg_catalog.to_json(keys) from (%s) page (keys, size, last)', known.layout->>'scan_first'),
        'scan_next', format('select pg_catalog.to_json(keys) from (%s) page (keys, size, last)', known.layout->>'scan_next'),
        'inputs_first', outdex.inputs_page_query(known.spec, definition, true),
        'inputs_next', outdex.inputs_page_query(known.spec, definition, false),
        'touch', format('select from %s limit 0', relation),
        'has_watches', jsonb_array_length(known.spec->'watch') > 0,
        'rows', outdex.estimate_rows(known.id));
end $$;
