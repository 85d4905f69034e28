-- Writes the queries with which the relay reads rows. They are stored in the table's layout.

-- The names of the columns, other than the identity's, that a layout can publish.
create or replace function outdex.given_columns(layout outdex.layout) returns text[] language sql immutable as $$
    select array(select name from unnest(layout.columns) where sql is not null)
$$;

-- The queries of a table that has no tenants.
--   rows_sql    For each of the keys $1, in order, gives two arrays: the texts of the columns in `key_names`, and of
--               those in `value_names`. The second is null if the row is gone. If the row has more than $2 bytes, it
--               has only nulls, and one too many.
--   range_sql   Gives the same for the rows whose keys are from $1 to $3. Null unless the identity is one integer.
--   keys_sql    Gives only the first array, and reads no table.
--   first_page_sql, next_page_sql   See outdex.scan_query().
create or replace function outdex.table_queries(spec outdex.spec, layout outdex.layout) returns outdex.queries
language plpgsql stable as $$
declare
    relation regclass := outdex.relation_of(spec);
    identity text[] := outdex.present_identity(spec);
    types_check text := outdex.types_check(layout);
    queries outdex.queries;
    key_texts text;
    aliased_texts text;
    aliases text;
    size text;
    value_texts text;
begin
    queries.names_check := outdex.names_check(layout.captures);
    queries.types_check := types_check;
    queries.row_clause := outdex.row_clause(spec);
    queries.first_page_sql := outdex.scan_query(spec, true);
    queries.next_page_sql := outdex.scan_query(spec, false);

    select array_agg(spec.identity[place] order by spec.identity[place] collate "C"),
           format('array[%s]', string_agg(part, ', ' order by spec.identity[place] collate "C"))
    into queries.key_names, key_texts from outdex.key_parts(relation, identity);
    queries.keys_sql := format('select %s from pg_catalog.unnest($1::text[]) "outdex key"', key_texts);

    -- A message has its columns in the order of a jsonb object's members: the shortest names first.
    select coalesce(array_agg(name order by place), '{}'), string_agg('c' || place, ', ' order by place),
           string_agg(format('(%s) collate "C" as c%s', sql, place), ', ' order by place),
           string_agg(format('coalesce(pg_catalog.octet_length(c%s), 0)::int8', place), ' + ' order by place)
    into queries.value_names, aliases, aliased_texts, size
    from (select name, sql, row_number() over (order by octet_length(name), name collate "C") as place
          from unnest(layout.columns) where sql is not null) numbered;
    value_texts := format(
        'case when %s <= $2::int8 then array[%s]::text[] else pg_catalog.array_fill(null::text, %L) end',
        coalesce(size, '0'), aliases, array[cardinality(queries.value_names) + 1]);

    queries.rows_sql := outdex.checking_names(queries.names_check, format(
        'select %s, (select %s from (select %s from %s where %s offset 0) "outdex row") '
        'from pg_catalog.unnest($1::text[]) "outdex key" %s', key_texts, value_texts, aliased_texts, relation,
        outdex.key_match(relation, identity, quote_ident(spec.table_name)), types_check));
    queries.range_sql := (
        select outdex.checking_names(queries.names_check, format(
            'select array[c0::text], %s from (select %s from %s where %s between $1::int8 and $3::int8 '
            'order by 1 offset 0) "outdex row" %s order by c0',
            value_texts, concat_ws(', ', number || ' as c0', aliased_texts), relation, number, types_check))
        from outdex.key_parts(relation, identity), format('%I.%I', spec.table_name, name) number
        where cardinality(spec.identity) = 1 and type = any ('{int2, int4, int8}'::regtype[]));
    queries.rows_sql := outdex.noting_reads(spec, layout, queries.rows_sql);
    queries.range_sql := outdex.noting_reads(spec, layout, queries.range_sql);
    return queries;
end $$;

-- Gives the $2 keys after the key $1, their number, and the last of them.
create or replace function outdex.scan_query(spec outdex.spec, is_first boolean) returns text
language plpgsql stable as $$
begin
    return (
        select outdex.page_of_keys(format('select %s from %s t where %s order by %s limit $2::int',
                                          outdex.key_of(relation, outdex.present_identity(spec), 't'), relation,
                                          case when is_first then '$1::text is null' else comparison end, ordering))
        from outdex.relation_of(spec) relation, outdex.scan_order(spec, '>', '$1::text'));
end $$;

create or replace function outdex.page_of_keys(keys_query text) returns text language sql immutable as $$
    select format('select keys, pg_catalog.cardinality(keys)::text, keys[pg_catalog.cardinality(keys)] '
                  'from (select array(%s) offset 0) page (keys)', keys_query)
$$;

-- The end of a SELECT that finds the row whose key is "outdex key". It adds one column to the select list: `writer`,
-- the transaction that wrote the row.
create or replace function outdex.row_clause(spec outdex.spec) returns text language sql stable as $$
    select format('%I.xmin as writer from %s where %s', spec.table_name, outdex.from_list(spec),
                  outdex.key_match(relation, outdex.present_identity(spec), quote_ident(spec.table_name)))
    from outdex.relation_of(spec) relation
$$;

-- A query for any list of SQL expressions, in the form that outdex.query_tenant() takes. For each of the keys $1 it
-- gives the key's place, a null, the array of the `texts` as `rows_sql` would, and the row's writer.
create or replace function outdex.rows_query(texts text[], row_clause text) returns text
language plpgsql immutable as $$
begin
    return (select format(
        'select "outdex n", null::text, "outdex row".* '
        'from pg_catalog.unnest($1) with ordinality "outdex keys" ("outdex key", "outdex n") left join lateral ('
        'select (case when %s <= $2 then array[%s]::text[] else pg_catalog.array_fill(null::text, %L) end) '
        'collate "default", writer from (select %s %s offset 0) texts) "outdex row" on true',
        coalesce(string_agg(format('coalesce(pg_catalog.octet_length(c%s), 0)::int8', place), ' + '), '0'),
        string_agg('c' || place, ', ' order by place), array[cardinality(texts) + 1],
        string_agg(format('(%s) collate "C" as c%s,', text, place), ' '), row_clause)
    from unnest(texts) with ordinality c (text, place));
end $$;

-- The pieces from which tenant_reads.sql puts one tenant's queries together.
create or replace function outdex.tenant_queries(spec outdex.spec, layout outdex.layout) returns outdex.queries
language plpgsql stable as $$
declare
    page constant text :=
        'select null::int8, %s collate "default", null::text[], t.xmin from %s t where %s order by %s limit $2';
    relation regclass := outdex.relation_of(spec);
    key text := outdex.key_of(relation, outdex.present_identity(spec), 't');
    queries outdex.queries;
begin
    queries.names_check := outdex.names_check(layout.captures);
    queries.types_check := outdex.types_check(layout);
    queries.row_clause := outdex.row_clause(spec);
    select format(page, key, relation, 'true', ordering), format(page, key, relation, comparison, ordering)
    into queries.first_page_sql, queries.next_page_sql from outdex.scan_order(spec, '>', '($1)[1]');
    return queries;
end $$;

-- The queries of a table that has tenants. They give the same as those of outdex.table_queries(), but hand each key to
-- its tenant. `rows_sql` has a third array, of the columns that the tenant lacks, and gives a null in place of the
-- first if the tenant cannot be read.
create or replace function outdex.pattern_queries(spec outdex.spec, value_names text[]) returns outdex.queries
language plpgsql stable as $$
declare
    -- The table may not have its id yet.
    the_table text := format('(select id from outdex.tables where name operator(pg_catalog.=) %L::text)',
                             outdex.name_of(spec));
    queries outdex.queries;
    key_texts text;
begin
    select array_agg(name order by name collate "C"),
           format('array[%s]', string_agg(format('("outdex key"::text[])[%s]', place), ', ' order by name collate "C"))
    into queries.key_names, key_texts from unnest(spec.identity) with ordinality i (name, place);
    queries.value_names := value_names;
    queries.keys_sql := format('select %s from pg_catalog.unnest($1::text[]) "outdex key"', key_texts);
    queries.rows_sql := format('select case when is_known then %s end, texts, lacks '
                               'from outdex.tenant_rows(%s, $1::text[], %L, $2::int8, true)',
                               key_texts, the_table, value_names);
    queries.first_page_sql := outdex.page_of_keys(
        format('select key from outdex.tenant_keys(%s, $1::text, $2::int, null, false)', the_table));
    queries.next_page_sql := queries.first_page_sql;
    return queries;
end $$;
