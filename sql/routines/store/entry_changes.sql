-- Writes the part of a batch's statement that says which entries went and which came, and the parts that follow those
-- changes. It only writes SQL, and reads nothing but the catalogs.

-- The entries of the rows in `rows_sql`, which has the inputs under their names and types. Its other columns pass
-- through. If the index has several stores, only this one's entries are given.
create or replace function outdex.entries_query(definition jsonb, rows_sql text) returns text language plpgsql stable as $$
declare
    alias text := quote_ident(definition->>'alias');
    store text := (select name from outdex.installation where part = 'store');
    computed jsonb;
    placement text;
begin
    for computed in select jsonb_array_elements(definition->'compute') loop
        rows_sql := format(case when (computed->'is_set')::boolean
            then E'select * from (%1$s) %2$s, lateral (select distinct (%3$s\n)::%4$s %5$s as %6$I) "outdex set"'
            else E'select *, (%3$s\n)::%4$s %5$s as %6$I from (%1$s) %2$s' end,
            rows_sql, alias, computed->>'sql', computed->>'type', 'collate ' || (computed->>'collation'), computed->>'name');
    end loop;
    select format('%s >= greatest(%s)', min(weight) filter (where name = store),
                  string_agg(weight, ', ') filter (where name <> store)) into placement
    from unnest(outdex.texts(definition->'stores')) name,
         format('pg_catalog.md5(%L || coalesce(%I::text, '''')) collate "C"', name || ':', definition->'key'->0->>'name') weight
    having count(*) > 1;
    return format(E'select * from (%s) %s where (%s\n) and %s', rows_sql, alias, coalesce(definition->>'where', 'true'),
                  coalesce(placement, 'true'));
end $$;

-- SQL that is true if the entry `t` has the identity whose texts are in the columns i1, i2... of `b`.
create or replace function outdex.identity_match(definition jsonb) returns text language sql stable as $$
    select string_agg(format('t.%I %s %s b.i%s::%s', name, collated, outdex.operator_for(to_regtype(type), '='), place, type)
        || case when outdex.is_plain(to_regtype(type)) then ''
                else format(' and pg_catalog.concat(t.%I) collate "C" = b.i%s', name, place) end, ' and ' order by place)
        || ' and t._source collate "C" = b.source'
    from outdex.identity_parts(definition)
$$;

create or replace function outdex.identity_digest(definition jsonb) returns text language sql stable as $$
    select format('pg_catalog.md5(array[%s]::text)::uuid', string_agg('b.i' || place, ', ' order by place))
    from outdex.identity_parts(definition)
$$;

-- The records of a batch that are newer than what the build has, with the texts of their first `width` inputs.
create or replace function outdex.news_query(copy outdex.copies, width int) returns text language sql stable as $outer$
    select format($$
    select * from (select pg_catalog.unnest($1::text[]) as source, pg_catalog.unnest($2::int8[]) as version,
                          pg_catalog.unnest($3::int8[]) as flags, %s) b
    where flags & @CHANGE_IS_LATE@::int8 = 0
       or not exists (select from %s t where %s and t._version >= b.version offset 0)
          and not exists (select from outdex.tombstones t
                          where copy = %s and t.source = b.source and digest = %s and t.version >= b.version offset 0)$$,
        string_agg(format('pg_catalog.unnest($%s::text[]) as i%s', place + 3, place), ', '), outdex.table_of(copy),
        outdex.identity_match(copy.definition), copy.id, outdex.identity_digest(copy.definition))
    from generate_series(1, width) place
$outer$;

-- Whether a row that exists may have no entry in this store.
create or replace function outdex.is_sparse(definition jsonb) returns boolean language sql immutable as $$
    select definition->>'where' is not null or jsonb_array_length(definition->'stores') > 1
        or jsonb_path_exists(definition, '$.compute[*] ? (@.is_set == true)')
$$;

-- The entry changes of one batch, as items of a WITH clause:
--   "outdex keys"  the records that are news
--   "outdex went"  their rows' entries until now: the index table's columns, with "outdex leaf" and "outdex place"
--   "outdex came"  their rows' entries from now on: the index table's columns
-- An entry that has not changed is in both. Each reader goes through the batch's arrays afresh, which is cheaper than
-- keeping their rows.
create or replace function outdex.entry_changes(copy outdex.copies) returns text language sql stable as $outer$
    select format($$
"outdex keys" as not materialized (%1$s),
"outdex went" as (
    select t.* from "outdex keys" b, lateral (
        select tableoid as "outdex leaf", ctid as "outdex place", * from %2$s t where %3$s offset 0) t
    where b.flags & @CHANGE_IS_NEW@::int8 = 0 and @CHANGE_IS_NEW@::int8 operator(pg_catalog.>) any ($3::int8[])
), "outdex came" as not materialized (%4$s)$$,
        outdex.news_query(copy, jsonb_array_length(definition->'identity')), outdex.table_of(copy),
        outdex.identity_match(definition),
        outdex.entries_query(definition, format(
            'select source as _source, version as _version, %s from (%s) b where flags & @CHANGE_EXISTS@::int8 <> 0 %s',
            (select string_agg(format('i%s::%s %s as %I', place, input->>'type', 'collate ' || (input->>'collation'),
                                      input->>'name'), ', ')
             from jsonb_array_elements(definition->'inputs') with ordinality i (input, place)),
            outdex.news_query(copy, jsonb_array_length(definition->'inputs')),
            -- The file's SQL must never see the nulls that stand in for a row that is gone.
            case when outdex.is_sparse(definition) then 'offset 0' end)))
    from (select copy.definition) d (definition)
$outer$;

-- Sorting by key lets entries that share a B-tree page reach it while it is in the cache.
-- Byte order is enough for that, and cheap.
create or replace function outdex.batch_order(copy outdex.copies) returns text language sql stable as $$
    select format('order by %I %s', c->>'name', outdex.byte_order(c->>'type'))
    from jsonb_array_elements(copy.definition->'columns') c
    where copy.keyed and c->>'name' = copy.definition->'key'->0->>'name'
$$;

-- All that follows a build's entry changes, each as a statement over "outdex went" and "outdex came". They run as parts
-- of the batch's statement, and so commit with it. The index table itself is the first follower.
create or replace function outdex.entry_change_followers(copy outdex.copies)
returns table (name text, statement text) language sql stable as $$
    select 'outdex removed', format(
        'delete from %s where ctid = any (array(select "outdex place" from "outdex went")) %s returning 1',
        outdex.table_of(copy),
        -- Partitions share row addresses. "Is true" makes the test one hash lookup for each row.
        case when copy.definition ? 'hash_partitions' then
            'and ((tableoid, ctid::text) in (select "outdex leaf", "outdex place"::text from "outdex went")) is true' end)
    union all
    select 'outdex added', format(
        'insert into %1$s (%2$s, _source, _version) select %2$s, _source, _version from "outdex came" %3$s',
        outdex.table_of(copy), string_agg(quote_ident(c->>'name'), ', '), outdex.batch_order(copy))
    from jsonb_array_elements(copy.definition->'columns') c
$$;
