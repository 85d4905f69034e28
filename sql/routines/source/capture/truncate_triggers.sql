-- PostgreSQL copies only row triggers to partitions. So each partition needs a TRUNCATE trigger of its own, and keeps
-- it when it is detached. Adding or dropping thousands of them at once would hold up the table's writers for too long,
-- so it is done in short transactions. Until a partition has its trigger, any rewrite of it costs a refill.

-- The statements that add the missing TRUNCATE triggers and drop the surplus ones, on the relations that we may alter.
-- Each comes with the lock that it needs.
create or replace function outdex.truncate_trigger_statements(the_table int, captures outdex.capture[])
returns table (relation regclass, mode text, statement text) language plpgsql stable
set plan_cache_mode = force_generic_plan set enable_seqscan = off as $$
#variable_conflict use_column
declare
    routines oid[] := array(select to_regproc(format('outdex.capture_%s_%s', the_table, place))::oid
                            from (select 0 union select position from unnest(captures)) p (place));
begin
    return query with wanted as (
        select member, format('outdex_truncate_%s_%s', the_table, position) as name,
               format('capture_%s_%s', the_table, position) as routine
        from unnest(captures), outdex.family_of(relation) member
    ), existing as (
        select relation as member, name, firing_mode from outdex.triggers_running(routines) where is_for_truncate
    )
    select member::regclass, case when routine is null then 'access exclusive' else 'share row exclusive' end,
           case when routine is null then format('drop trigger if exists %I on %s', name, member::regclass)
                else format('create or replace trigger %1$I after truncate on %2$s execute function outdex.%3$I(); '
                            'alter table only %2$s enable always trigger %1$I', name, member::regclass, routine) end
    from wanted full join existing using (member, name)
    where (routine is null or firing_mode is distinct from 'A')
      and member not in (select e.relation from outdex.extension_tables(array(select member from existing)) e)
      and (select relkind in ('r', 'p') and pg_has_role(relowner, 'usage') from pg_class where oid = member);
end $$;

-- The first twenty of those statements, which run together with the row trigger's. The table's own comes first. A dry
-- run shows them all.
create or replace function outdex.first_truncate_triggers(the_table int, captures outdex.capture[])
returns table (relation regclass, mode text, statement text) language plpgsql stable as $$
#variable_conflict use_column
begin
    return query
    select * from outdex.truncate_trigger_statements(the_table, captures)
    order by (select relispartition from pg_class where oid = relation), relation, statement
    limit case when not outdex.is_dry_run() then 20 end;
end $$;

-- Does as much of a table's remaining work on triggers as it can without holding up the table's users, and tells
-- whether some is left. For a table with tenants, that work is to drop stray triggers.
create or replace function outdex.tend_triggers(the_table int) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp set lock_timeout = '20ms' as $$
declare
    work record;
    began timestamptz;
    is_left boolean := false;
begin
    perform outdex.give_way_to_restore();
    if (select (spec).has_tenants from outdex.tables where id = the_table) then
        return outdex.drop_strays(the_table);
    end if;
    for work in select s.* from outdex.tables, outdex.truncate_trigger_statements(id, outdex.trigger_captures(layout)) s
                where id = the_table order by random() loop
        began := coalesce(began, clock_timestamp());
        if clock_timestamp() > began + interval '50 ms' then
            return true;
        end if;
        begin
            execute format('lock table only %s in %s mode', work.relation, work.mode);
            execute work.statement;
        exception when others then
            is_left := true;
        end;
    end loop;
    return is_left;
end $$;

-- Dropping a function would lock every partition until all its triggers were gone. So a function with many triggers is
-- only retired: it is renamed to capture_0_OID, a name that no table has, and its triggers are dropped a few at a time.
create or replace function outdex.retired_functions() returns setof regproc language sql stable as $$
    select oid::regproc from pg_proc
    where oid = any (array(select outdex.members('pg_proc'))) and proname ~ '^capture_0_\d+$'
$$;

-- Drops some triggers of retired functions, or if none is left, the functions. Tells whether there is more to do.
create or replace function outdex.drop_retired_triggers() returns boolean language plpgsql as $$
declare
    doomed record;
    began timestamptz;
begin
    for doomed in select tgrelid::regclass as relation, tgname from pg_trigger join pg_class c on c.oid = tgrelid
                  where tgfoid in (select outdex.retired_functions()) and pg_has_role(relowner, 'usage')
                  order by relkind = 'p', random() loop
        -- Only the first lock is waited for, since no writer is held up until we have it.
        if began is null then
            perform outdex.take_locks(array[doomed.relation], 'access exclusive');
            began := clock_timestamp();
        end if;
        begin
            execute format('lock table only %s in access exclusive mode nowait', doomed.relation);
            execute format('drop trigger if exists %I on %s', doomed.tgname, doomed.relation);
        exception when lock_not_available then
            null;
        end;
        exit when clock_timestamp() > began + interval '50 ms';
    end loop;
    if began is null then
        perform outdex.wait_within_budget(format('drop function %s() cascade', retired))
        from outdex.retired_functions() retired;
    end if;
    return began is not null;
end $$;
