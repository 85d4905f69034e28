-- Attaches the triggers that fill the outbox. No object that this creates depends on a column of the application's
-- tables, so no migration is ever blocked.
--
-- The function for the capture at position P of table T is outdex.capture_T_P(): see trigger_function.sql. It serves
-- the triggers that outdex.noting_triggers() lists, which are named outdex_KIND_T_P, and on each partition a TRUNCATE
-- trigger named outdex_truncate_T_P.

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

-- Whether this server can give a trigger all the rows of an INSERT, with no risk of failing the application's work.
-- Those rows go to a temporary file, so no session may have a temp_file_limit. A role's setting counts even if it lifts
-- the limit, since it hides the server's value from that role. A table with such a trigger could not become a partition
-- before the minor releases of August 2025, nor a hypertable under older releases of TimescaleDB.
create or replace function outdex.allows_statement_triggers() returns boolean language plpgsql stable as $$
declare
    version int := current_setting('server_version_num');
begin
    return version >= case version / 10000 when 14 then 140019 when 15 then 150014 when 16 then 160010 else 170006 end
       and current_setting('temp_file_limit') = '-1'
       and not exists (
           select from pg_db_role_setting, unnest(setconfig) setting
           where setdatabase in (0, (select oid from pg_database where datname = current_database()))
             and starts_with(setting, 'temp_file_limit='))
       and not exists (select from pg_extension where extname = 'timescaledb');
end $$;

-- The triggers that note a relation's changed rows. `firing` is the part of CREATE TRIGGER between the name and the
-- function, and `mode` is the word for ENABLE TRIGGER.
--
-- Where it is safe, inserts are noted for a whole statement, which makes a bulk load cheap. A statement trigger misses
-- the rows that logical replication applies, so those have a row trigger. It also misses the rows that come through a
-- parent, so the fingerprint shows if the table has become a partition. Updates and deletes stay with a row trigger: a
-- statement trigger costs more for a single row, and would miss changes that come through an inheritance parent.
create or replace function outdex.noting_triggers(relation oid) returns table (kind text, firing text, mode text)
language plpgsql stable as $$
declare
    target regclass := relation;
begin
    if (select relkind = 'r' and not relispartition from pg_class where oid = relation)
       and outdex.allows_statement_triggers() then
        return query values
            ('capture', format('after update or delete on %s for each row', target), 'always'),
            ('inserted', format('after insert on %s referencing new table as "outdex inserted"', target), 'always'),
            ('replicated', format('after insert on %s for each row', target), 'replica');
    else
        return query values
            ('capture', format('after insert or update or delete on %s for each row', target), 'always');
    end if;
end $$;

-- The same for all of a table's captures, with the names of each trigger and its function.
create or replace function outdex.wanted_triggers(the_table int, captures outdex.capture[])
returns table (relation oid, name text, firing text, mode text, routine text) language plpgsql stable as $$
begin
    return query
    select c.relation, format('outdex_%s_%s_%s', t.kind, the_table, c.position), t.firing, t.mode,
           format('capture_%s_%s', the_table, c.position)
    from unnest(captures) c, outdex.noting_triggers(c.relation) t
    where exists (select from pg_class where oid = c.relation offset 0);
end $$;

-- The ids of the trigger functions of a table, or of its tenants.
create or replace function outdex.trigger_functions_of(the_table int) returns oid[] language plpgsql stable
set enable_seqscan = off as $$
begin
    -- The character after the underscore is the backquote. The range lets PostgreSQL use the index of names.
    return array(select oid from pg_proc
                 where proname > format('capture_%s_', the_table)::name
                   and proname < format('capture_%s`', the_table)::name and pronamespace = 'outdex'::regnamespace);
end $$;

-- The triggers that run these functions, other than the copies that PostgreSQL has made for partitions. OFFSET 0 forces
-- index lookups by function and by trigger. Any other plan would read the triggers of all tables.
create or replace function outdex.triggers_running(routines oid[])
returns table (relation oid, name text, routine oid, is_for_truncate boolean, firing_mode "char")
language plpgsql stable rows 10 set plan_cache_mode = force_generic_plan set enable_seqscan = off as $$
begin
    return query
    select tgrelid, tgname::text collate "default", tgfoid, starts_with(tgname, 'outdex_truncate_'), tgenabled
    from unnest(routines) r (id),
         lateral (select classid, objid from pg_depend
                  where refclassid = 'pg_proc'::regclass and refobjid = id offset 0) d,
         lateral (select * from pg_trigger where oid = objid offset 0) t
    where classid = 'pg_trigger'::regclass and tgparentid = 0;
end $$;

-- The same for the trigger functions of a table.
create or replace function outdex.existing_triggers(the_table int)
returns table (relation oid, name text, routine oid, is_for_truncate boolean, firing_mode "char")
language plpgsql stable rows 10 as $$
begin
    return query select * from outdex.triggers_running(outdex.trigger_functions_of(the_table));
end $$;

-- The existing triggers, other than those for TRUNCATE, that these captures do not want.
create or replace function outdex.unwanted_triggers(the_table int, captures outdex.capture[])
returns table (relation oid, name text) language plpgsql stable as $$
begin
    return query
    select e.relation, e.name from outdex.existing_triggers(the_table) e where not is_for_truncate
    except
    select w.relation, w.name from outdex.wanted_triggers(the_table, captures) w;
end $$;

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
returns text[] language plpgsql stable as $$
begin
    return (
        with wanted as (
            select format('capture_%s_%s', the_table, position) as name, position, relation, capture
            from unnest(captures) capture
        ), existing as materialized (
            select p.oid, proname, cardinality(relations) > 20 as has_many_triggers,
                   exists (select from outdex.extension_tables(relations)) as serves_extension
            from pg_proc p,
                 lateral (select array(select relation from outdex.triggers_running(array[p.oid]))
                          offset 0) t (relations)
            where p.oid = any (array(select unnest(outdex.trigger_functions_of(the_table))))
              and proname not in (select name from wanted)
        )
        select array(select format('drop trigger %I on %s', name, relation::regclass)
                     from outdex.unwanted_triggers(the_table, captures)
                     where not functions_only and not exists (select from outdex.extension_tables(array[relation])))
            || array(select format(case when has_many_triggers and not serves_extension
                                        then 'alter function outdex.%I() rename to capture_0_%s'
                                        else 'drop function outdex.%I() cascade' end, proname, oid)
                     from existing where serves_extension or not keeps_functions)
            || array(select statement from wanted join pg_class c on c.oid = relation, unnest(array[
                         outdex.trigger_function(name, first_capture_id + position, capture),
                         outdex.closing_statement(name),
                         case relkind when 'p' then format('grant execute on function outdex.%I() to public', name) end
                     ]) with ordinality s (statement, step)
                     where statement is not null order by position, step)
            || array(select statement from outdex.wanted_triggers(the_table, captures) with ordinality w, unnest(array[
                         format('create or replace trigger %I %s execute function outdex.%I()', name, firing, routine),
                         format('alter table %s enable %s trigger %I', relation::regclass, mode, name)
                     ]) with ordinality s (statement, step)
                     where not functions_only order by w.ordinality, step)
            || array(select statement from outdex.first_truncate_triggers(the_table, captures)
                     where not functions_only));
end $$;

-- Takes the locks that outdex.trigger_statements() will need, within the transaction's budget for waiting.
create or replace function outdex.lock_for_triggers(the_table int, captures outdex.capture[]) returns void
language sql as $$
    with affected (losing, gaining) as (
        select array(select relation::regclass from outdex.unwanted_triggers(the_table, captures)
                     union
                     select relation from outdex.first_truncate_triggers(the_table, captures)
                     where mode = 'access exclusive'),
               array(select relation::regclass from unnest(captures) join pg_class c on c.oid = relation)
    )
    -- Any autovacuum is displaced first, while no writer is held up yet.
    select outdex.displace_autovacuum(losing || gaining), outdex.take_locks(losing, 'access exclusive'),
           outdex.take_locks(gaining, 'share row exclusive')
    from affected where not outdex.is_dry_run()
$$;

-- Whether a table has other triggers than outdex.noting_triggers() now calls for.
create or replace function outdex.has_outdated_triggers(known outdex.tables) returns boolean
language plpgsql stable as $$
begin
    return not (known.spec).has_tenants and (known.layout).problem is null and exists (
        select from outdex.wanted_triggers(known.id, outdex.trigger_captures(known.layout)) w
        full join (select * from outdex.existing_triggers(known.id) where not is_for_truncate) e using (relation, name)
        where w.routine is null or e.routine is null);
end $$;
