-- Writes and attaches the tenants' triggers. Each passes its table's schema to a function that like tenants share, so a
-- change is noted under the name by which the tenant is known, even while a rename has yet to be followed.

-- Adds `home`, `routine`, `definition` and `suffix` to the hooks of a tenant's layout. A trigger's name has its table's
-- id in it, so it never clashes with one that a restore is about to bring. A partitioned table's function serves only
-- that table, so it has the id too.
create or replace function outdex.name_tenant_hooks(table_id int, block int, tenant text, hooks jsonb) returns jsonb
language sql stable as $$
    select coalesce(jsonb_agg(hook || jsonb_build_object(
        'home', nspname, 'routine', routine, 'definition', regexp_replace(definition, 'capture_0', routine),
        'suffix', concat('_', relation, case when nspname::text <> tenant then '_' || variant end)) order by position), '[]')
    from jsonb_array_elements(hooks) hook, jsonb_to_record(hook) h (position int, relation oid, noted text[], compared text[])
    join pg_class c on c.oid = relation join pg_namespace n on n.oid = relnamespace,
         outdex.trigger_function('capture_0', block + position, position > 0, relation, noted, compared, true) definition,
         concat(1000 + (hashtext(definition)::int8 & 1073741823), case when relkind = 'p' then relation end) variant,
         format('capture_%s_%s', table_id, variant) routine
$$;

-- Under `capture: wal`, a hook needs only its `home` and its `capture_id`.
create or replace function outdex.name_tenant_routes(block int, hooks jsonb) returns jsonb language sql stable as $$
    select coalesce(jsonb_agg(hook || jsonb_build_object('home', nspname, 'capture_id', block + position) order by position), '[]')
    from jsonb_array_elements(hooks) hook, jsonb_to_record(hook) h (position int, relation oid)
    join pg_class c on c.oid = relation join pg_namespace n on n.oid = relnamespace
$$;

-- What the hooks still lack, with the table that each statement must lock. Functions stay, since a dump may name them.
create or replace function outdex.tenant_capture_statements(table_id int, hooks jsonb)
returns table (locked regclass, statement text) language sql stable as $$
    with hook as (
        select h.*, to_regproc('outdex.' || routine) as function, convert_to(home, getdatabaseencoding()) || '\x00'::bytea as arguments
        from jsonb_to_recordset(hooks) h (position int, relation oid, home text, routine text, definition text, suffix text)
    ), lacking as (
        select distinct kind, name, routine, home, case kind when 'capture' then relation else member end::regclass as target
        from hook, outdex.family_of(relation) member join pg_class c on c.oid = member, unnest('{capture, truncate}'::text[]) kind,
             format('outdex_%s_%s_%s%s', kind, table_id, position, suffix) name
        where (kind = 'capture' or pg_has_role(relowner, 'usage')) and not exists (
            select from pg_trigger where tgrelid = member and tgname = name::name and tgenabled = 'A' and tgfoid = function
                                     and tgargs = arguments)
    )
    select locked, statement from (
        select step, null::regclass, statement from hook join pg_class c on c.oid = relation, unnest(array[
            case when function is null then definition end,
            case when function is null then format('select outdex.revoke_others(''function'', oid::regprocedure::text, proacl, '
                                                   'proowner) from pg_proc where oid = %L::regproc', 'outdex.' || routine) end,
            case when relkind = 'p' and has_function_privilege('public', function, 'execute') is not true
                 then format('grant execute on function outdex.%I() to public', routine) end]) with ordinality s (statement, step)
        where statement is not null
        union all
        select 4, target, format('create or replace trigger %1$I after %2$s execute function outdex.%3$I(%4$L); '
                                 'alter table %5$s %6$s enable always trigger %1$I', name,
            format(case kind when 'capture' then 'insert or update or delete on %s for each row' else 'truncate on %s' end, target),
            routine, home, case kind when 'truncate' then 'only' end, target)
        from lacking) s (step, locked, statement)
    order by step
$$;

-- The triggers that no tenant wants: those of one that has left, and those that came with a copy or a restore. One that
-- a restore has yet to enable is spared.
create or replace function outdex.stray_triggers(table_id int) returns table (relation regclass, name text)
language sql stable set enable_nestloop = on set enable_hashjoin = on as $$
    with ours as (
        select tgrelid, tgname::text from pg_proc p
        join pg_depend on refclassid = 'pg_proc'::regclass and refobjid = p.oid and classid = 'pg_trigger'::regclass
        join pg_trigger t on t.oid = objid
        where p.oid = any (array(select outdex.members('pg_proc'))) and proname ~ format('^capture_%s_\d+$', table_id)
          and tgparentid = 0 and (tgenabled <> 'O' or tgargs <> (
              select convert_to(nspname, getdatabaseencoding()) || '\x00'::bytea from pg_class c
              join pg_namespace n on n.oid = relnamespace where c.oid = tgrelid))
        except
        select part, trigger from outdex.tenants, unnest(parts) part, unnest(triggers) trigger where id = table_id
    )
    select tgrelid::regclass, tgname from ours join pg_class c on c.oid = tgrelid where pg_has_role(relowner, 'usage')
$$;

-- Drops as many of them as it can without holding up their tables' users. Tells whether any are left.
create or replace function outdex.drop_stray_triggers(table_id int) returns boolean language plpgsql
set lock_timeout = '20ms' as $$
declare
    stray record;
    is_left boolean := false;
    began timestamptz;
    dropped int := 0;
begin
    perform from outdex.captures where id = table_id for update;
    for stray in select * from outdex.stray_triggers(table_id) order by random() loop
        began := coalesce(began, clock_timestamp());  -- With thousands of tenants, finding them may use up all the time.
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

-- The same for stray routes too.
create or replace function outdex.drop_strays(table_id int) returns boolean language plpgsql as $$
declare
    is_left boolean := outdex.drop_stray_triggers(table_id);
    routes bigint[] := array(select outdex.stray_routes(table_id) limit 50);
begin
    perform outdex.drop_routes(routes) where routes <> '{}';
    return is_left or cardinality(routes) = 50;
exception when lock_not_available then
    return true;
end $$;

-- Drops some, and tells whether it is worth going on.
create or replace function outdex.shed_strays(table_id int) returns boolean language plpgsql as $$
declare
    before bigint := (select count(*) from outdex.stray_triggers(table_id)) + (select count(*) from outdex.stray_routes(table_id));
begin
    perform outdex.drop_strays(table_id) where before > 0;
    return (select count(*) from outdex.stray_triggers(table_id)) + (select count(*) from outdex.stray_routes(table_id))
           between 1 and before - 1;
end $$;

-- A step that comes before a table is dropped, and is repeated while it says `again`. One transaction could not lock
-- all of its tenants.
create or replace function outdex.shed_tenants(table_name text) returns jsonb language plpgsql as $$
declare
    table_id int := (select id from outdex.tables where name = table_name and spec ? 'has_tenants');
begin
    update outdex.captures set layout = layout || '{"problem": "the table is being removed. Run `outdex apply`"}'
    where id = table_id and not layout ? 'problem';
    perform outdex.bump_generation('source') where found;
    delete from outdex.tenants where id = table_id;
    -- What cannot be had at once is left to the last transaction, which waits.
    return jsonb_build_object('again', outdex.shed_strays(table_id));
end $$;
