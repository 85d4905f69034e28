-- Looks rows up by the keys of their messages, which are JSON objects such as {"id":"7","_source":"eu"}. The purge of a
-- topic needs that, and so does a row that cannot be read whole. These run with the reader's own rights.

-- The key as the outbox has it. Null if the message is from a time when the table had another identity.
create or replace function outdex.key_of_message(identity text[], message_key jsonb) returns text
language sql immutable as $$
    select case when message_key ?& identity and message_key - '_source'::text - identity = '{}' then
        case cardinality(identity) when 1 then message_key->>identity[1]
             else array(select message_key->>name from unnest(identity) name)::text end end
$$;

-- The outbox's form of each message key. It is null for an obsolete key, which is from a time when the identity had
-- other columns or other types. For example, "007" is obsolete once a text column has become an integer.
create or replace function outdex.present_keys(the_table int, message_keys bytea[]) returns text[]
language plpgsql as $$
declare
    query text;
    keys text[];
    message_key bytea;
    one_key text[];
begin
    select format('select array(select case when %s then outdex.key_of_message(%L, key) end '
                  'from (select convert_from(unnest($1), ''UTF8'')::jsonb offset 0) message (key))',
                  string_agg(format('(%s) collate "C" = %s',
                                    outdex.as_text(format('(%s)::%s', part, type), to_regtype(type)), part), ' and '),
                  (spec).identity)
    into query
    from outdex.tables, unnest((layout).columns) c, format('(key->>%L)', c.name) part
    where id = the_table and c.name = any ((spec).identity) group by (spec).identity;
    execute query into keys using message_keys;
    return keys;
exception when data_exception then
    foreach message_key in array message_keys loop
        begin
            execute query into one_key using array[message_key];
        exception when data_exception then
            one_key := '{null}';
        end;
        keys := keys || one_key;
    end loop;
    return keys;
end $$;

-- The places, counted from 1, of the keys that certainly name no row. The keys of a tenant that cannot be read are not
-- among them.
create or replace function outdex.places_of_absent(the_table int, keys text[]) returns setof bigint
language plpgsql as $$
declare
    known outdex.tables;
    relation regclass;
    query text;
begin
    select * into strict known from outdex.tables where id = the_table;
    if (known.spec).has_tenants then
        return query select "outdex n" from outdex.tenant_rows(the_table, keys, '{}', 0, false)
                     where "outdex key" is null or is_known and texts is null;
        return;
    end if;
    relation := outdex.relation_of(known.spec);
    perform outdex.fail_as_renamed() where relation is null;
    query := outdex.checking_names((known.layout).queries.names_check, format(
        'select "outdex n" from pg_catalog.unnest($1) with ordinality "outdex keys" ("outdex key", "outdex n") '
        'where not exists (select from %s t where %s offset 0)',
        relation, outdex.key_match(relation, outdex.present_identity(known.spec), 't')));
    perform set_config('search_path', outdex.search_path_of('source'), true);
    return query execute query using keys;
end $$;

-- The places of the message keys that name no row. A key that cannot be a value of the identity, such as a label that
-- an enum has lost, fails the whole lookup. It is then found by halving the list.
create or replace function outdex.absent_rows(the_table int, message_keys bytea[])
returns table (place bigint, is_obsolete boolean) language plpgsql as $$
declare
    keys text[] := outdex.present_keys(the_table, message_keys);
    half int := cardinality(message_keys) / 2;
    places bigint[];
begin
    begin
        places := array(select outdex.places_of_absent(the_table, keys));
    exception when data_exception then
        places := case when half = 0 then '{1}' else array(
            select a.place from outdex.absent_rows(the_table, message_keys[:half]) a
            union all
            select half + a.place from outdex.absent_rows(the_table, message_keys[half + 1:]) a) end;
    end;
    return query select n, key is null from unnest(keys) with ordinality k (key, n) join unnest(places) n using (n);
end $$;

-- Reads the columns in the JSON list `wanted` of one row. `texts` and `lacks` are as in outdex.tenant_rows(). There is
-- no result if the row's tenant has been deferred.
create or replace function outdex.read_columns(the_table int, message_key jsonb, wanted jsonb, most_bytes bigint)
returns table (texts text[], lacks text[]) language plpgsql as $$
declare
    names text[] := outdex.texts(wanted);
    known outdex.tables;
    key text;
    query text;
begin
    select * into strict known from outdex.tables where id = the_table;
    key := outdex.key_of_message((known.spec).identity, message_key);
    if (known.spec).has_tenants then
        return query select r.texts, r.lacks from outdex.tenant_rows(the_table, array[key], names, most_bytes, true) r
                     where is_known;
        return;
    end if;
    perform outdex.fail_as_renamed() where outdex.relation_of(known.spec) is null;
    query := outdex.rows_query(array(select outdex.column_text(known.spec, name) from unnest(names) name),
                               outdex.with_readable_writer((known.layout).queries.row_clause, (known.spec).table_name,
                                                           outdex.relation_of(known.spec)));
    query := outdex.checking_names((known.layout).queries.names_check,
                                   concat_ws(' ', query, (known.layout).queries.types_check));
    query := outdex.noting_reads(known.spec, known.layout,
                                 format('select texts, null::text[] from (%s) r (n, key, texts, writer)', query));
    perform set_config('search_path', outdex.search_path_of('source'), true);
    return query execute query using array[key], most_bytes;
end $$;
