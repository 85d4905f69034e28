-- Writes and attaches the triggers that fill the outbox. No object that this creates depends on a column of the
-- application's tables, so no migration is ever blocked.
--
-- The function for the capture at position P of table T is outdex.capture_T_P(). It serves a row trigger named
-- outdex_capture_T_P, and on each partition a TRUNCATE trigger named outdex_truncate_T_P.

-- Gives a table the triggers or the routes that its layout calls for, and removes all others. Returns the statements.
-- Routes that triggers replace stay until the slot has been read to its end.
create or replace function outdex.install_captures(the_table int, first_capture_id int, layout outdex.layout,
                                                   functions_only boolean) returns text[] language plpgsql as $$
declare
    statements text[];
begin
    if not functions_only then
        perform outdex.lock_for_triggers(the_table, outdex.trigger_captures(layout));
        perform outdex.take_locks(array(select relation::regclass from unnest(layout.captures)), 'share row exclusive')
        where layout.is_wal;
    end if;
    -- If the table cannot be followed, its functions stay, since a restore of the table would name them.
    statements := outdex.trigger_statements(the_table, first_capture_id, outdex.trigger_captures(layout),
                                            functions_only, keeps_functions => layout.problem is not null);
    if layout.is_wal or layout.captures = '{}' then
        statements := statements || outdex.routing_statements(the_table, first_capture_id, layout.captures);
    end if;
    return outdex.run_statements(statements);
end $$;

create or replace function outdex.trigger_captures(layout outdex.layout) returns outdex.capture[]
language sql immutable as $$
    select case when layout.is_wal then '{}' else layout.captures end
$$;

-- The CREATE FUNCTION statement for one capture. When the function cannot name a row, it notes a change with no key,
-- which costs a full refill. A tenant's function notes a TRUNCATE instead, which costs only that tenant's rows.
create or replace function outdex.trigger_function(name text, capture_id int, capture outdex.capture,
                                                   is_tenant boolean default false)
returns text language plpgsql stable as $outer$
declare
    old_key text := outdex.key_of(capture.relation, capture.noted, 'old', capture.position > 0);
    new_key text := outdex.key_of(capture.relation, capture.noted, 'new', capture.position > 0);
    keys_query text := format(
        $$select case when $3 <> 'INSERT' then %s end, case when $3 <> 'DELETE' then %s end $$
        || 'from (select ($1).*) old, (select ($2).*) new, (select $4) arguments (tg_argv)', old_key, new_key);
    is_unchanged text;
    settings text;
begin
    select case when bool_or(attgenerated = 'v') is not false then 'old *= new'  -- A virtual column reads as null.
                else format('row(%s)::record *= row(%s)::record',
                            string_agg(format('old.%I', attname), ', ' order by attname),
                            string_agg(format('new.%I', attname), ', ' order by attname)) end
    into is_unchanged from pg_attribute where attrelid = capture.relation and attname = any (capture.compared);

    -- A key's text must not depend on the writer's settings. Pinning them costs time, so plain keys go without.
    select outdex.text_setting_clauses() into settings
    where exists (select from outdex.key_parts(capture.relation, capture.noted) where not outdex.is_plain(type));

    return format('create or replace function outdex.%I() returns trigger language plpgsql security definer '
                  'set search_path = pg_catalog, pg_temp %s as %L', name, settings, format($$
declare
    old_key text collate "C";
    new_key text collate "C";
    is_broken boolean := false;
    place bigint;
begin%5$s
    -- After a migration these lines may fail. The blocks write nothing, so they take no subtransaction id.
    begin
        if tg_op = 'UPDATE' and %2$s then
            return null;
        end if;
        if tg_op <> 'INSERT' then
            old_key := %3$s;
        end if;
        if tg_op <> 'DELETE' then
            new_key := %4$s;
        end if;
    exception when others then
        -- A session's cached plans fail once a column has another type. A fresh plan can still name the row.
        begin
            execute %8$L into old_key, new_key using old, new, tg_op, tg_argv;
        exception when others then
            is_broken := true;
        end;
    end;
    -- The write goes on even if the outbox is full, gone or out of reach. A refill makes up for that.%9$s
    if is_broken or tg_op = 'TRUNCATE' then
        insert into outdex.outbox (seq, hook, key)
        values (place, case when %7$s then -%6$s else %1$s end, case when %7$s then tg_relid::text end);
        return null;
    end if;
    if new_key is not null then
        insert into outdex.outbox (seq, hook, key) values (place, %1$s, new_key);
    end if;
    if old_key is distinct from new_key and old_key is not null then
        insert into outdex.outbox (seq, hook, key) values (place + 1, %1$s, old_key);
    end if;
    return null;
end $$, capture_id, is_unchanged, old_key, new_key, outdex.family_check(capture.relation),
        capture_id - capture.position, case when is_tenant then 'true' else $$tg_op = 'TRUNCATE'$$ end, keys_query,
        outdex.admission_to_outbox()));
end $outer$;

-- The first lines of the trigger function of a partitioned table. Whoever adds a partition needs the right to run that
-- function, and the table may pass to any role. So every role has that right, and these lines make sure that the
-- function does nothing if someone attaches it to another table.
create or replace function outdex.family_check(relation oid) returns text language sql stable as $outer$
    select format($$
    if pg_partition_root(tg_relid)::oid is distinct from %1$s::oid then
        if not exists (select from pg_partition_ancestors(tg_relid) where relid::oid = %1$s::oid) then
            return null;
        end if;
    end if;$$, oid) from pg_class where oid = relation and relkind = 'p'
$outer$;

-- The statement that takes from a new trigger function whatever rights default privileges have given to others.
create or replace function outdex.closing_statement(routine text) returns text language sql immutable as $$
    select format('select outdex.revoke_others(''function'', oid::regprocedure::text, proacl, proowner) '
                  'from pg_proc where oid = %L::regproc', 'outdex.' || routine)
$$;

-- The statements that leave a table with exactly the triggers of these captures.
--
-- Replacing a trigger waits for the transactions that have written to the table. That matters, because the old function
-- may have ignored their changes. `functions_only` skips the wait, which is safe if the new function notes no more than
-- the old.
--
-- Citus refuses DROP TRIGGER, and TimescaleDB copies triggers to its chunks. So on their tables a trigger is dropped
-- only together with its function. A function with many triggers is retired instead: see truncate_triggers.sql.
create or replace function outdex.trigger_statements(the_table int, first_capture_id int, captures outdex.capture[],
                                                     functions_only boolean, keeps_functions boolean default false)
returns text[] language sql stable as $$
    with wanted as (
        select format('capture_%s_%s', the_table, position) as name, position, relation, capture
        from unnest(captures) capture
    ), existing as materialized (
        select p.oid, proname, cardinality(relations) > 20 as has_many_triggers,
               exists (select from outdex.extension_tables(relations)) as serves_extension
        from pg_proc p, lateral (select array(select tgrelid from pg_trigger where tgfoid = p.oid and tgparentid = 0)
                                 offset 0) t (relations)
        where pronamespace = 'outdex'::regnamespace and proname ~ format('^capture_%s_\d+$', the_table)
    )
    select array(select format('drop trigger %I on %s', tgname, tgrelid::regclass)
                 from existing join pg_trigger on tgfoid = existing.oid and tgparentid = 0
                 where (tgname::text, tgrelid) not in (select 'outdex_' || name, relation from wanted)
                   and tgname not like 'outdex\_truncate\_%'
                   and not exists (select from outdex.extension_tables(array[tgrelid])))
        || array(select format(case when has_many_triggers and not serves_extension
                                    then 'alter function outdex.%I() rename to capture_0_%s'
                                    else 'drop function outdex.%I() cascade' end, proname, oid)
                 from existing
                 where proname not in (select name from wanted) and (serves_extension or not keeps_functions))
        || array(select statement from wanted join pg_class c on c.oid = relation, unnest(array[
                     outdex.trigger_function(name, first_capture_id + position, capture),
                     outdex.closing_statement(name),
                     case when relkind = 'p' then format('grant execute on function outdex.%I() to public', name) end,
                     format('create or replace trigger %I after insert or update or delete on %s '
                            'for each row execute function outdex.%I()', 'outdex_' || name, relation::regclass, name),
                     format('alter table %s enable always trigger %I', relation::regclass, 'outdex_' || name)
                 ]) with ordinality s (statement, step)
                 where statement is not null and (step <= 3 or not functions_only) order by position, step)
        || array(select statement from outdex.first_truncate_triggers(the_table, captures) where not functions_only)
$$;

-- Takes the locks that outdex.trigger_statements() will need, within the transaction's budget for waiting.
create or replace function outdex.lock_for_triggers(the_table int, captures outdex.capture[]) returns void
language sql as $$
    with wanted as (
        select format('outdex_capture_%s_%s', the_table, position) as name, relation
        from unnest(captures) join pg_class c on c.oid = relation
    ), affected (losing, gaining) as (
        select array(select tgrelid::regclass from pg_trigger join pg_proc p on p.oid = tgfoid
                     where pronamespace = 'outdex'::regnamespace and proname ~ format('^capture_%s_\d+$', the_table)
                       and tgparentid = 0 and (tgname::text, tgrelid) not in (table wanted)
                       and tgname not like 'outdex\_truncate\_%'
                     union
                     select relation from outdex.first_truncate_triggers(the_table, captures)
                     where mode = 'access exclusive'),
               array(select relation::regclass from wanted)
    )
    -- Any autovacuum is displaced first, while no writer is held up yet.
    select outdex.displace_autovacuum(losing || gaining), outdex.take_locks(losing, 'access exclusive'),
           outdex.take_locks(gaining, 'share row exclusive')
    from affected where not outdex.is_dry_run()
$$;

-- Whether one of a table's trigger functions is not as this release would write it.
create or replace function outdex.has_outdated_function(known outdex.tables) returns boolean language sql stable as $$
    select exists (
        select from unnest((known.layout).captures) capture
        join pg_proc on pronamespace = 'outdex'::regnamespace and proname = format('capture_%s_%s', known.id, position)
        where strpos(outdex.trigger_function(proname, known.capture_id + position, capture), quote_literal(prosrc)) = 0)
$$;
