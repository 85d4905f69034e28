-- Writes the function that a table's triggers run. It notes the keys of the rows that change in outdex.outbox.
--
-- The function runs in the application's transactions, so it must be cheap and must never fail:
--
--   - Whatever a migration or an operator could break stands in a block that catches errors. Those blocks write
--     nothing, since a write would give each row a subtransaction id.
--   - It has no SET clause for the search path, which would add a fifth to its time. It runs with its owner's
--     rights all the same, so every function, type and operator in it must be qualified. NULLIF, IN, a simple CASE and
--     most uses of IS DISTINCT FROM look up an operator too, and so must be avoided.
--   - It locks the outbox and checks its privilege at a transaction's first change, and seldom after that: see
--     overflow.sql.
--   - PL/pgSQL prepares each expression anew in each transaction, which costs more than evaluating it. So a change of
--     one row takes a short way, with as few expressions as possible.
--
-- In the templates, `place` is the last number that the transaction has used for a row of the outbox. It is kept in a
-- setting, because nextval() would change the application's lastval().

-- Qualifies each operator that stands between spaces. All qualified operators have the same precedence, and are
-- evaluated from left to right.
create or replace function outdex.with_qualified_operators(template text) returns text language sql immutable as $$
    select regexp_replace(template, ' (=|<>|<|<=|>|>=|\+|-|\*|/) ', ' operator(pg_catalog.\1) ', 'g')
$$;

-- Qualifies a template's operators, and replaces each {name} in it. `pairs` has each name, followed by its text.
create or replace function outdex.fill_template(template text, variadic pairs text[]) returns text
language plpgsql immutable as $$
declare
    texts jsonb := jsonb_object(pairs);
begin
    return (select string_agg(case place % 2 when 1 then part else texts->>part end, '' order by place)
            from unnest(regexp_split_to_array(outdex.with_qualified_operators(template), '[{}]'))
                 with ordinality t (part, place));
end $$;

-- SQL for the key of a changed row, in the form that publish/keys.sql describes. `prefix` comes before each column's
-- name. A migration may have given the columns any type, so the SQL relies on none. The key of the record `old` or
-- `new` is null for the operation `absent_in`, which has no such row.
create or replace function outdex.key_in_trigger(capture outdex.capture, prefix text, absent_in text default null)
returns text language plpgsql stable as $$
declare
    -- Unlike IS NOT NULL, this test is true of a composite value that has a null in it. It looks up no operator.
    texts text := (
        select concat_ws(', ',
            case when capture.noted[1] = '_schema' and min(place) is distinct from 1 then 'tg_argv[0]' end,
            string_agg(format('case when %1$s%2$I is distinct from null then pg_catalog.concat(%1$s%2$I) end',
                              prefix, name), ', ' order by place))
        from outdex.key_parts(capture.relation, capture.noted));
begin
    if cardinality(capture.noted) = 1 and capture.position = 0 then
        return texts;
    end if;
    return format(case when absent_in is null then '%1$s'
                       else 'case when tg_op operator(pg_catalog.<>) %2$L then %1$s end' end,
                  format('array[%s]::pg_catalog.text[]::pg_catalog.text', texts), absent_in);
end $$;

-- SQL that is true if an update has changed none of the columns that the capture compares.
create or replace function outdex.unchanged_condition(capture outdex.capture) returns text language plpgsql stable as $$
begin
    return (select case
        when bool_or(attgenerated = 'v') is not false  -- A virtual column reads as null.
        then 'old operator(pg_catalog.*=) new'
        else format('row(%s)::pg_catalog.record operator(pg_catalog.*=) row(%s)::pg_catalog.record',
                    string_agg(format('old.%I', attname), ', ' order by attname),
                    string_agg(format('new.%I', attname), ', ' order by attname)) end
        from pg_attribute where attrelid = capture.relation and attname = any (capture.compared));
end $$;

-- The first lines of the trigger function of a partitioned table. Whoever adds a partition needs the right to run that
-- function, and the table may pass to any role. So every role has that right, and these lines make sure that the
-- function does nothing if someone attaches it to another table.
create or replace function outdex.family_check(relation oid) returns text language sql stable as $outer$
    select format(outdex.with_qualified_operators($$
    if (pg_catalog.pg_partition_root(tg_relid)::pg_catalog.oid = %1$L) is not true then
        if not exists (select from pg_catalog.pg_partition_ancestors(tg_relid) where relid::pg_catalog.oid = %1$L) then
            return null;
        end if;
    end if;$$), relation)
$outer$;

-- The lines that begin the work for an INSERT statement. They note a single row at once, if it is admitted. Otherwise
-- they count the rows as `changes`, and if those fit in one run, put its text in `new_key`. More rows are counted by a
-- query that is planned afresh, since a plan that was kept from a bulk load would be slow for small statements.
--
-- By now the key of the record `new` has been evaluated, so its columns exist. That matters, because in a query
-- `new.id` could otherwise call a function id() from the writer's search path.
create or replace function outdex.counting_of_inserts(capture outdex.capture, capture_id int) returns text
language sql stable as $outer$
    select outdex.fill_template($$
    if tg_level = 'STATEMENT' and tg_op = 'INSERT' and is_broken is null then
        if is_admitted then
            insert into outdex.outbox (seq, hook, key)
            select pg_catalog.set_config('outdex.outbox_place', (place + 2)::pg_catalog.text, true)::bigint,
                   {capture_id}, "outdex key"
            from (select {key} from "outdex inserted" new) k ("outdex key")
            where "outdex key" is not null and not exists (select from "outdex inserted" offset 1);
            if found then
                return null;
            end if;
        end if;
        declare
            keys pg_catalog.text[];
        begin
            keys := array(select {key} from "outdex inserted" new where {key} is not null limit @RUN_SLOTS@);
            changes := pg_catalog.cardinality(keys);
            new_key := case when changes = 1 then keys[1] else keys::pg_catalog.text end;
            if changes = 0 then
                return null;
            elsif changes = @RUN_SLOTS@ then
                execute 'select pg_catalog.count(*) from "outdex inserted"' into changes;
            end if;
        exception when others then
            is_broken := true;
        end;
    end if;$$, 'key', outdex.key_in_trigger(capture, 'new.'), 'capture_id', capture_id::text)
$outer$;

-- The lines that note the rows of an INSERT statement as runs; outbox.sql describes those. A wide key gets a run of its
-- own, so that no run's text is too long to store.
create or replace function outdex.noting_of_runs(capture outdex.capture, capture_id int) returns text
language sql stable as $outer$
    select outdex.fill_template($$
    elsif tg_level = 'STATEMENT' and changes > 1 then
        place := pg_catalog.mod(place, @RUN_NUMBERS@) * @RUN_SLOTS@ + @FIRST_RUN_SEQ@;
        if changes < @RUN_SLOTS@ then
            insert into outdex.outbox (seq, hook, key) values (place + changes, {capture_id}, new_key);
        else
            execute {bulk_insert} using place, tg_argv;
        end if;$$, 'capture_id', capture_id::text, 'bulk_insert', quote_literal(bulk_insert))
    from outdex.fill_template($$
                insert into outdex.outbox (seq, hook, key)
                select pg_catalog.min(n) * @RUN_SLOTS@ + $1 + pg_catalog.count(*), {capture_id},
                       pg_catalog.array_agg(key)::pg_catalog.text
                from (select pg_catalog.row_number() over (), {key}
                      from "outdex inserted" new, (select $2) arguments (tg_argv) offset 0) numbered (n, key)
                where key is not null
                group by case when pg_catalog.octet_length(key) > 1000 then 0 - n else n / (@RUN_SLOTS@ - 1) end$$,
        'capture_id', capture_id::text, 'key', outdex.key_in_trigger(capture, 'new.')) bulk_insert
$outer$;

-- The CREATE FUNCTION statement for one capture. When the function cannot name a row, it notes a change with no key,
-- which costs a full refill. A tenant's function notes a TRUNCATE instead, which costs only that tenant's rows.
create or replace function outdex.trigger_function(name text, capture_id int, capture outdex.capture,
                                                   is_tenant boolean default false)
returns text language plpgsql stable as $outer$
declare
    is_partitioned boolean := (select relkind = 'p' from pg_class where oid = capture.relation);
    -- Its columns are unqualified, so that a column which is gone cannot be taken for a call of a function.
    keys_query text := format(outdex.with_qualified_operators(
        $$select (select %1$s from (select ($1).*) "outdex row" where $3 <> 'INSERT'), $$ ||
        $$(select %1$s from (select ($2).*) "outdex row" where $3 <> 'DELETE') from (select $4) a (tg_argv)$$),
        outdex.key_in_trigger(capture, ''));
    settings text;
begin
    -- A key's text must not depend on the writer's settings. Pinning them costs time, so plain keys go without.
    select 'set search_path = pg_catalog, pg_temp ' || outdex.text_setting_clauses() into settings
    where exists (select from outdex.key_parts(capture.relation, capture.noted) where not outdex.is_plain(type));

    return format('create or replace function outdex.%I() returns trigger language plpgsql security definer %s as %L',
                  name, settings, outdex.fill_template($$
#variable_conflict use_column
declare
    old_key pg_catalog.text collate pg_catalog."C";
    new_key pg_catalog.text collate pg_catalog."C";
    changes bigint;
    place bigint;
    is_admitted boolean;
    is_broken boolean;
begin{family_check}
    begin
        if tg_op = 'UPDATE' and {is_unchanged} then
            return null;
        end if;
        old_key := {old_key};
        new_key := {new_key};{quick_admission}
    exception when others then
        -- A session's cached plans fail once a column has another type. A fresh plan can still name the row.
        begin
            place := {last_place};
            execute {keys_query} into old_key, new_key using old, new, tg_op, tg_argv;
        exception when others then
            is_broken := true;
        end;
    end;
    if is_admitted and tg_level = 'ROW' and coalesce(new_key, old_key) is not null and (old_key = new_key) is not false
    then
        insert into outdex.outbox (seq, hook, key)
        values (pg_catalog.set_config('outdex.outbox_place', (place + 2)::pg_catalog.text, true)::bigint,
                {capture_id}, coalesce(new_key, old_key));
        return null;
    end if;{counting_of_inserts}{full_admission}
    place := place + 2;
    perform pg_catalog.set_config('outdex.outbox_place', (changes * 2 + place)::pg_catalog.text, true);
    if is_broken or tg_op = 'TRUNCATE' then
        insert into outdex.outbox (seq, hook, key)
        values (place, case when {notes_truncate} then -{first_capture_id} else {capture_id} end,
                case when {notes_truncate} then tg_relid::pg_catalog.text end);{noting_of_runs}
    else
        insert into outdex.outbox (seq, hook, key)
        select place + n, {capture_id}, key
        from (values (0, new_key), (1, case when (old_key = new_key) is not true then old_key end)) k (n, key)
        where key is not null;
    end if;
    return null;
end $$,
        'capture_id', capture_id::text,
        'first_capture_id', (capture_id - capture.position)::text,
        'is_unchanged', outdex.unchanged_condition(capture),
        'old_key', outdex.key_in_trigger(capture, 'old.', 'INSERT'),
        'new_key', outdex.key_in_trigger(capture, 'new.', 'DELETE'),
        'keys_query', quote_literal(keys_query),
        'notes_truncate', case when is_tenant then 'true' else 'tg_op operator(pg_catalog.=) ''TRUNCATE''' end,
        'last_place', outdex.last_place(),
        'quick_admission', outdex.quick_admission(),
        'full_admission', outdex.full_admission(),
        'family_check', case when is_partitioned then outdex.family_check(capture.relation) end,
        'counting_of_inserts', case when not is_partitioned then outdex.counting_of_inserts(capture, capture_id) end,
        'noting_of_runs', case when not is_partitioned then outdex.noting_of_runs(capture, capture_id) end));
end $outer$;

-- Whether one of a table's trigger functions is not as this release would write it.
create or replace function outdex.has_outdated_function(known outdex.tables) returns boolean language sql stable as $$
    select exists (
        select from unnest((known.layout).captures) capture
        join pg_proc on pronamespace = 'outdex'::regnamespace
                    and proname = format('capture_%s_%s', known.id, position)::name
        where strpos(outdex.trigger_function(proname, known.capture_id + position, capture), quote_literal(prosrc)) = 0)
$$;
