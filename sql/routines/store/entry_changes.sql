-- Writes the main part of a batch's statement: which entries go, which come, and what is done with them. Start reading
-- at outdex.entry_changes(). These routines only write SQL, and read nothing but the catalogs.
--
-- In that SQL, `t` is an entry of the index table, and `b` is a record of the batch, with the columns source, version,
-- flags, and i1, i2... for the texts of its inputs. Our own names begin with "outdex " so that they cannot clash with a
-- user's columns. OFFSET 0 keeps the planner from merging a subquery into its parent: that forces one index lookup for
-- each record, and keeps the file's SQL from seeing rows that a condition should have removed.

-- A query for the entries of the rows in `rows_sql`, which has the inputs under their names and types. Its other
-- columns pass through. If the index has several stores, the query gives only the entries that belong in this store, by
-- the same hash as outdex.store_for().
create or replace function outdex.entries_query(definition jsonb, rows_sql text) returns text
language plpgsql stable as $$
declare
    alias text := quote_ident(definition->>'alias');
    store text := (select name from outdex.installation where part = 'store');
    computed outdex.computed_column;
    placement text;
begin
    -- The file's SQL may end in a comment, so a line break follows it.
    for computed in select * from outdex.computed_columns(definition) order by place loop
        rows_sql := format(case when computed.is_set
            then E'select * from (%1$s) %2$s, lateral (select distinct (%3$s\n)::%4$s %5$s as %6$I) "outdex set"'
            else E'select *, (%3$s\n)::%4$s %5$s as %6$I from (%1$s) %2$s' end,
            rows_sql, alias, computed.sql, computed.type, 'collate ' || computed.collation_name, computed.name);
    end loop;
    select format('%s >= greatest(%s)', min(weight) filter (where name = store),
                  string_agg(weight, ', ') filter (where name <> store)) into placement
    from unnest(outdex.texts(definition->'stores')) name,
         format('pg_catalog.md5(%L || coalesce(%I::text, '''')) collate "C"', name || ':',
                outdex.first_key_name(definition)) weight
    having count(*) > 1;
    return format(E'select * from (%s) %s where (%s\n) and %s', rows_sql, alias, coalesce(definition->>'where', 'true'),
                  coalesce(placement, 'true'));
end $$;

-- SQL that is true if the entry `t` belongs to the row of the record `b`. Where equal values can have different texts,
-- as 1.0 and 1.00 do, the texts must match too.
create or replace function outdex.identity_match(definition jsonb) returns text language plpgsql stable as $$
begin
    return (
        select string_agg(
                   format('t.%I %s %s b.i%s::%s', name, collated, outdex.operator_for(to_regtype(type), '='), place,
                          type)
                   || case when outdex.is_plain(to_regtype(type)) then ''
                           else format(' and pg_catalog.concat(t.%I) collate "C" = b.i%s', name, place) end,
                   ' and ' order by place)
               || ' and t._source collate "C" = b.source'
        from outdex.identity_parts(definition));
end $$;

-- SQL for a hash of the identity of the record `b`. Tombstones and dead letters are stored under it.
create or replace function outdex.identity_digest(definition jsonb) returns text language plpgsql stable as $$
begin
    return (
        select format('pg_catalog.md5(array[%s]::text)::uuid', string_agg('b.i' || place, ', ' order by place))
        from outdex.identity_parts(definition));
end $$;

-- SQL that is false if the record `b` was published when its identity had another type, and is spelled differently. For
-- example, a text column that has become an integer may have left the key "007" in the topic beside the new key "7".
-- The two are in different Kafka partitions, so the old record could come last and replace the new record's entry. Only
-- a build that replays a topic meets such records.
create or replace function outdex.has_present_spelling(build outdex.builds) returns text language plpgsql stable as $$
begin
    return (
        select coalesce(string_agg(format('b.i%1$s::%2$s::text operator(pg_catalog.=) b.i%1$s', place, type), ' and '),
                        'true')
        from outdex.identity_parts(build.definition)
        where not build.built and build.definition ? 'topic' and type in ('smallint', 'integer', 'bigint', 'uuid'));
end $$;

-- A query for the records of a batch that are newer than what the build has, with the texts of their first `width`
-- inputs and the columns in `extra`. Only a record that is flagged as late has to be checked against entries and
-- tombstones.
create or replace function outdex.news_query(build outdex.builds, width int, extra text default '') returns text
language sql stable as $outer$
    select format($$
    select * from (select pg_catalog.unnest($1::text[]) as source, pg_catalog.unnest($2::int8[]) as version,
                          pg_catalog.unnest($3::int8[]) as flags, %s%s) b
    where %s and (flags & @CHANGE_IS_LATE@::int8 = 0
       or not exists (select from %s t where %s and t._version >= b.version offset 0)
          and not exists (select from outdex.tombstones t
                          where build = %s and t.source = b.source and digest = %s
                            and t.version >= b.version offset 0))$$,
        string_agg(format('pg_catalog.unnest($%s::text[]) as i%s', place + 3, place), ', '), extra,
        outdex.has_present_spelling(build), outdex.table_of(build),
        outdex.identity_match(build.definition), build.id, outdex.identity_digest(build.definition))
    from generate_series(1, width) place
$outer$;

-- A query for the entries that the rows of `records` have had until now. Each has its partition as "outdex leaf", its
-- ctid as "outdex place", and the version of its row's record as "outdex record". If all rows are new, nothing is read.
create or replace function outdex.old_entries(build outdex.builds, records text, extra text) returns text
language sql stable as $outer$
    select format($$
    select t.*, b.version as "outdex record" %s from %s b, lateral (
        select tableoid as "outdex leaf", ctid as "outdex place", * from %s t where %s offset 0) t
    where b.flags & @CHANGE_IS_NEW@::int8 = 0 and @CHANGE_IS_NEW@::int8 operator(pg_catalog.>) any ($3::int8[])$$,
        extra, records, outdex.table_of(build), outdex.identity_match(build.definition))
$outer$;

-- A query for the entries that a batch's rows have from now on.
create or replace function outdex.new_entries(build outdex.builds) returns text language sql stable as $$
    select outdex.entries_query(build.definition, format(
        'select source as _source, version as _version, %s from (%s) b where flags & @CHANGE_EXISTS@::int8 <> 0 %s',
        outdex.typed_inputs(build.definition, 'b.i%s'),
        outdex.news_query(build, jsonb_array_length(build.definition->'inputs')),
        -- The file's SQL must never see the nulls that stand in for a row that is gone.
        case when outdex.is_sparse(build.definition) then 'offset 0' end))
$$;

-- Like outdex.news_query(), with the column `kept_from`: an unchanged entry may stay if it has at least this version.
create or replace function outdex.keeping_records(build outdex.builds, width int) returns text language sql stable as $$
    select format('(%s)', outdex.news_query(build, width, format(', pg_catalog.unnest($%s::int8[]) as kept_from',
                                                                jsonb_array_length(build.definition->'inputs') + 4)))
$$;

-- SQL that is true if the entries `one` and `other` have the same bytes.
create or replace function outdex.entries_alike(definition jsonb, one text, other text) returns text
language sql immutable as $$
    select format('row(%s)::record operator(pg_catalog.*=) row(%s)::record',
                  string_agg(format('%s.%I::%s', one, name, type), ', ' order by place),
                  string_agg(format('%s.%I::%s', other, name, type), ', ' order by place))
    from outdex.columns_of(definition)
$$;

-- "outdex went" and "outdex came" for an index in which a row has at most one entry. Each old entry is compared with
-- the new entry as soon as it is found.
create or replace function outdex.single_differences(build outdex.builds) returns text language sql stable as $outer$
    select format($$
"outdex old" as (%s),
"outdex went" as not materialized (select * from "outdex old" where not "outdex stays"),
"outdex came" as not materialized (
    select * from (%s) n
    where (_version, _source) not in (select "outdex record", _source from "outdex old" where "outdex stays"))$$,
        outdex.old_entries(build, outdex.keeping_records(build, jsonb_array_length(build.definition->'inputs')), format(
            ', case when t._version >= b.kept_from then exists (select from (%s) n where %s) else false end '
            'as "outdex stays"',
            outdex.entries_query(build.definition, 'select ' || outdex.typed_inputs(build.definition, 'b.i%s')),
            outdex.entries_alike(build.definition, 't', 'n'))),
        outdex.new_entries(build))
$outer$;

-- SQL that tells the entry `t` from the other entries of its row, so that a hash join can pair an old entry with a new
-- one. That is the member of the set. If the set's column is not stored, a row may have equal entries, and those are
-- numbered. `record` is SQL for the version of the row's record.
create or replace function outdex.entry_tag(definition jsonb, record text) returns text language sql stable as $$
    select case when member.name in (select name from outdex.columns_of(definition))
                then format('coalesce(%s, '''') collate "C"',
                            outdex.as_text(format('t.%I', member.name), to_regtype(member.type)))
                else format('pg_catalog.concat(%1$s, pg_catalog.row_number() over (partition by %2$s, %1$s)) '
                            'collate "C"',
                            format('row(t._source, %s)::text collate "C"', outdex.entry_values(definition)), record) end
    from outdex.computed_columns(definition) member where is_set
$$;

-- "outdex went" and "outdex came" for an index in which a row has a set of entries. A full join pairs the old entries
-- with the new ones. The planner cannot run a full join as a nested loop, which it would otherwise choose when it
-- expects few rows.
create or replace function outdex.set_differences(build outdex.builds) returns text language sql stable as $outer$
    select format($$
"outdex pairs" as (
    select o."outdex leaf", o."outdex place", %s
    from (select t.*, %s as "outdex tag" from (%s) t) o full join (select t.*, %s as "outdex tag" from (%s) t) n
      on o."outdex record" = n._version and o."outdex tag" = n."outdex tag" and o."outdex may stay"
     and (o._source collate "C" = n._source) is true and %s
    where o."outdex place" is null or n._version is null
), "outdex went" as not materialized (
    select "outdex leaf", "outdex place", %s from "outdex pairs" where "outdex place" is not null
), "outdex came" as not materialized (select %s from "outdex pairs" where n1 is not null)$$,
        string_agg(format('o.%1$I as o%2$s, n.%1$I as n%2$s', name, place), ', '),
        outdex.entry_tag(build.definition, 't."outdex record"'),
        outdex.old_entries(build, outdex.keeping_records(build, jsonb_array_length(build.definition->'identity')),
                           ', t._version >= b.kept_from as "outdex may stay"'),
        outdex.entry_tag(build.definition, 't._version'), outdex.new_entries(build),
        outdex.entries_alike(build.definition, 'o', 'n'),
        string_agg(format('o%s as %I', place, name), ', '), string_agg(format('n%s as %I', place, name), ', '))
    from unnest('{_version, _source}' || array(select name from outdex.columns_of(build.definition) order by place))
         with ordinality c (name, place)
$outer$;

-- The changes that one batch makes to the entries, as items of a WITH clause:
--
--   "outdex keys"  the records that are newer than what the build has
--   "outdex went"  the entries that their rows lose: the index table's columns, "outdex leaf" and "outdex place"
--   "outdex came"  the entries that their rows gain: the index table's columns
--
-- They are NOT MATERIALIZED, because going through the batch's arrays again is cheaper than storing the rows.
--
-- Without `keeps`, all of a row's old entries go, and all of its new entries come. With `keeps`, an entry whose bytes
-- are unchanged stays, and is in neither list. One more parameter then gives each record's `kept_from`.
create or replace function outdex.entry_changes(build outdex.builds, keeps boolean) returns text
language plpgsql stable as $$
declare
    keys text := format('"outdex keys" as not materialized (%s), ',
                        outdex.news_query(build, jsonb_array_length(build.definition->'identity')));
begin
    if not keeps then
        return keys || format('"outdex went" as (%s), "outdex came" as not materialized (%s)',
                              outdex.old_entries(build, '"outdex keys"', ''), outdex.new_entries(build));
    elsif outdex.has_set(build.definition) then
        return keys || outdex.set_differences(build);
    end if;
    return keys || outdex.single_differences(build);
end $$;

-- Inserting in the key's order lets the entries that share a B-tree page reach it while it is in the cache. The order
-- of bytes is good enough for that, and cheap.
create or replace function outdex.batch_order(build outdex.builds) returns text language sql stable as $$
    select format('order by %I %s', name, outdex.byte_order(type))
    from outdex.key_columns(build.definition) where build.keyed and place = 1
$$;

-- The statements that act on "outdex went" and "outdex came": two that change the index table, one that leaves notes
-- for an export, and those of a unique index. They become parts of the batch's statement, and so commit with it.
create or replace function outdex.entry_change_followers(build outdex.builds)
returns table (name text, statement text) language sql stable as $$
    select 'outdex removed', format(
        'delete from %s where ctid = any (array(select "outdex place" from "outdex went")) %s returning 1',
        outdex.table_of(build),
        -- Two partitions can have the same ctid. "Is true" makes the planner use one hash lookup for each row.
        case when build.definition ? 'hash_partitions' then
            'and ((tableoid, ctid::text) in (select "outdex leaf", "outdex place"::text from "outdex went")) '
            'is true' end)
    union all
    select 'outdex added', format(
        'insert into %1$s (%2$s, _source, _version) select %2$s, _source, _version from "outdex came" %3$s',
        outdex.table_of(build), string_agg(quote_ident(name), ', ' order by place), outdex.batch_order(build))
    from outdex.columns_of(build.definition)
    union all
    select 'outdex noted', outdex.noting_statement(build)
    union all
    select * from outdex.unique_followers(build)
$$;
