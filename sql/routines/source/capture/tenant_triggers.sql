-- Writes and attaches the tenants' triggers. Tenants with the same columns share one function, and each trigger passes
-- it the name of its schema. So a change is noted under the name that the index knows, even after the schema has been
-- renamed and before the relay has noticed.

-- Fills in the members of a tenant's captures that only tenants have.
--
-- A function's name comes from a hash of its text. A trigger's name has the oid of its table in it, so that it never
-- clashes with a trigger that a restore is about to bring.
create or replace function outdex.name_tenant_captures(the_table int, first_capture_id int, tenant text,
                                                       layout outdex.layout)
returns outdex.capture[] language plpgsql stable as $$
declare
    capture outdex.capture;
    named outdex.capture[] := '{}';
    is_partitioned boolean;
    variant text;
begin
    foreach capture in array layout.captures loop
        select nspname, relkind = 'p' into capture.home, is_partitioned
        from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid = capture.relation;
        continue when not found;
        capture.capture_id := first_capture_id + capture.position;
        if not layout.is_wal then
            -- A partitioned table's function serves only that table, so its name has the oid too.
            variant := concat(
                1000 + (hashtext(outdex.trigger_function('', capture.capture_id, capture, true))::int8 & 1073741823),
                case when is_partitioned then capture.relation end);
            capture.routine := format('capture_%s_%s', the_table, variant);
            capture.suffix := concat('_', capture.relation, case when capture.home <> tenant then '_' || variant end);
        end if;
        named := named || capture;
    end loop;
    return named;
end $$;

-- The statements that give a tenant the triggers or the routes that it lacks, each with the table that it must lock.
create or replace function outdex.tenant_capture_statements(the_table int, layout outdex.layout)
returns table (locked regclass, statement text) language sql stable as $$
    select * from outdex.tenant_trigger_statements(the_table, outdex.trigger_captures(layout))
    union all
    select * from outdex.route_statements(the_table, null, layout.captures) where layout.is_wal
$$;

-- No function is ever dropped here, since a dump may name it.
create or replace function outdex.tenant_trigger_statements(the_table int, captures outdex.capture[])
returns table (locked regclass, statement text) language sql stable as $$
    with wanted as (
        select capture, capture.*, to_regproc('outdex.' || routine) as function,
               convert_to(home, getdatabaseencoding()) || '\x00'::bytea as arguments
        from unnest(captures) capture
    ), lacking as (
        select distinct kind, firing, mode, name, routine, home, target::regclass
        from wanted, outdex.family_of(relation) member join pg_class c on c.oid = member,
             lateral (select *, relation from outdex.noting_triggers(relation)
                      union all
                      select 'truncate', format('after truncate on %s', member::regclass), 'always', member
                      where pg_has_role(relowner, 'usage')) t (kind, firing, mode, target),
             format('outdex_%s_%s_%s%s', kind, the_table, position, suffix) name
        where not exists (
            select from pg_trigger
            where tgrelid = member and tgname = name::name and tgenabled::text = upper(left(mode, 1))
              and tgfoid = function and tgargs = arguments
              and (tgtype & 4 <> 0) = starts_with(firing, 'after insert'))  -- 4 is for INSERT.
    )
    select locked, statement from (
        select step, null::regclass, statement from wanted join pg_class c on c.oid = relation, unnest(array[
            case when function is null then outdex.trigger_function(routine, capture_id, capture, true) end,
            case when function is null then outdex.closing_statement(routine) end,
            case when relkind = 'p' and has_function_privilege('public', function, 'execute') is not true
                 then format('grant execute on function outdex.%I() to public', routine) end
        ]) with ordinality s (statement, step)
        where statement is not null
        union all
        select 4, target, format(
            'create or replace trigger %1$I %2$s execute function outdex.%3$I(%4$L); '
            'alter table %5$s %6$s enable %7$s trigger %1$I', name, firing, routine, home,
            case kind when 'truncate' then 'only' end, target, mode)
        from lacking
        union all
        -- Unwanted insert triggers are dropped now, since a later drop would change the fingerprint and cost a refill.
        select 5, relation::regclass, format('drop trigger %I on %s', name, relation::regclass)
        from wanted, unnest(@NOTING_TRIGGER_KINDS@) k (kind),
             format('outdex_%s_%s_%s%s', kind, the_table, position, suffix) name
        where exists (select from pg_trigger where tgrelid = relation and tgname = name::name)
          and kind not in (select t.kind from outdex.noting_triggers(relation) t)) s (step, locked, statement)
    order by step
$$;

-- The stray triggers, which no tenant wants: those of a tenant that has left, and those that came with a copied schema
-- or a restore. A trigger that a restore has yet to enable is not among them.
create or replace function outdex.stray_triggers(the_table int) returns table (relation regclass, name text)
language sql stable set enable_nestloop = on set enable_hashjoin = on as $$
    with stray as (
        select tgrelid, tgname::text from pg_proc p
        join pg_depend on refclassid = 'pg_proc'::regclass and refobjid = p.oid and classid = 'pg_trigger'::regclass
        join pg_trigger t on t.oid = objid
        where p.oid = any (array(select outdex.members('pg_proc'))) and proname ~ format('^capture_%s_\d+$', the_table)
          and tgparentid = 0 and (tgenabled <> 'O' or tgargs <> (
              select convert_to(nspname, getdatabaseencoding()) || '\x00'::bytea from pg_class c
              join pg_namespace n on n.oid = relnamespace where c.oid = tgrelid))
        except
        select member, trigger from outdex.tenants, unnest(relations) member, unnest(triggers) trigger
        where table_id = the_table
    )
    select tgrelid::regclass, tgname from stray join pg_class c on c.oid = tgrelid where pg_has_role(relowner, 'usage')
$$;

-- Drops as many stray triggers as it can without holding up their tables' users. Tells whether any are left.
create or replace function outdex.drop_stray_triggers(the_table int) returns boolean language plpgsql
set lock_timeout = '20ms' as $$
declare
    stray record;
    is_left boolean := false;
    began timestamptz;
    dropped int := 0;
begin
    perform from outdex.tables where id = the_table for no key update;
    for stray in select * from outdex.stray_triggers(the_table) order by random() loop
        -- The time counts from here, since with thousands of tenants, finding the triggers may take all of it.
        began := coalesce(began, clock_timestamp());
        if dropped = 50 or dropped > 0 and clock_timestamp() > began + interval '100 ms'
           or clock_timestamp() > began + interval '500 ms' then
            return true;
        end if;
        begin
            execute format('drop trigger if exists %I on %s', stray.name, stray.relation);
            dropped := dropped + 1;
        exception when others then
            is_left := true;
        end;
    end loop;
    return is_left;
end $$;

-- Drops some stray triggers and some stray routes. Tells whether any are left.
create or replace function outdex.drop_strays(the_table int) returns boolean language plpgsql as $$
declare
    is_left boolean := outdex.drop_stray_triggers(the_table);
    routes bigint[] := array(select outdex.stray_routes(the_table) limit 50);
begin
    perform outdex.drop_routes(routes) where routes <> '{}';
    return is_left or cardinality(routes) = 50;
exception when lock_not_available then
    return true;
end $$;

create or replace function outdex.count_strays(the_table int) returns bigint language sql stable as $$
    select (select count(*) from outdex.stray_triggers(the_table))
         + (select count(*) from outdex.stray_routes(the_table))
$$;

-- For a command, which must not go on for ever: drops some strays, and tells whether another call would get further.
create or replace function outdex.shed_strays(the_table int) returns boolean language plpgsql as $$
declare
    before bigint := outdex.count_strays(the_table);
begin
    perform outdex.drop_strays(the_table) where before > 0;
    return outdex.count_strays(the_table) between 1 and before - 1;
end $$;
