-- Installing and removing the schema outdex, and its privileges. Touches outdex.installation and outdex.runners.
--
-- The schema has three "parts": shared, source and store. A database has the shared part, and the part of each role
-- that it plays. A "runner" is a role that outdex.grant_run() has equipped to run the daemon.

create or replace function outdex.microseconds(moment timestamptz) returns bigint language plpgsql immutable as $$
begin
    return (extract(epoch from moment) * 1000000)::bigint;
end $$;

create or replace function outdex.texts(list jsonb) returns text[] language sql immutable as $$
    select array(select jsonb_array_elements_text(nullif(list, 'null')))
$$;

-- A daemon calls this as it works, with the version that it was built for.
create or replace function outdex.check_schema_version(known int) returns void language plpgsql as $$
begin
    perform outdex.refuse(0, format('the database has schema version %s, newer than this outdex''s version %s',
                                    version, known), 'Upgrade outdex on this machine')
    from outdex.installation where part = 'shared' and version > known;
end $$;

-- The composite types that stand by themselves, and are not the row of a table or a view.
create or replace function outdex.own_types() returns setof pg_type language sql stable as $$
    select t.* from pg_type t join pg_class c on c.oid = typrelid
    where t.oid = any (array(select outdex.members('pg_type'))) and relkind = 'c'
$$;

-- Labels the routines that have just been written with their part, as their comment. One that has the label already
-- and was not written again is an earlier release's, and is dropped. Trigger functions are managed elsewhere.
create or replace function outdex.label_routines(part text) returns void language sql as $$
    select outdex.run_now(array(
        select format(case when is_current then 'comment on function %s is %L' else 'drop function %s' end,
                      oid::regprocedure, part)
        from pg_proc, obj_description(oid, 'pg_proc') label,
             lateral (select xmin = pg_current_xact_id()::xid) c (is_current)
        where pronamespace = 'outdex'::regnamespace and prorettype <> 'trigger'::regtype
          and case when is_current then label is null else label = part end))
$$;

-- The same for the types that the part's routine files create. Those of migrations have no label.
create or replace function outdex.label_types(part text) returns void language sql as $$
    select outdex.run_now(array(
        select format(case when is_current then 'comment on type %s is %L' else 'drop type %s cascade' end,
                      oid::regtype, part)
        from outdex.own_types(),
             lateral (select current_setting('outdex.routines') ~ format('\ncreate type outdex\.%s\M', typname))
                 c (is_current)
        where is_current or obj_description(oid, 'pg_type') = part))
$$;

-- Call it once a part's routines have been written.
create or replace function outdex.record_installation(part text, name text, version int, routines text) returns void
language plpgsql as $$
begin
    -- Daemons of the earlier version must stop at once, and not only at their next renewal.
    perform outdex.release_lease(l.name, l.epoch) from outdex.leases l, outdex.installation i
    where i.part = record_installation.part and i.version < record_installation.version;
    -- The generation starts from the clock, so that a daemon that knew an earlier installation sees a change.
    insert into outdex.installation (part, name, version, routines, generation)
    values (part, name, version, routines, outdex.microseconds(clock_timestamp()))
    on conflict on constraint installation_pkey do update set version = excluded.version, routines = excluded.routines;
    perform outdex.label_routines(part);
    perform outdex.label_types(part);
end $$;

-- Records the search path that `apply` had, so that names in the file's SQL mean the same to the daemons. The schemas
-- of all operator classes are added at the end, so that an extension's type is always compared by its own operators.
create or replace function outdex.record_search_path(role text) returns void language plpgsql
set search_path = pg_catalog, pg_temp as $$
declare
    own text[];
    whole text;
begin
    perform set_config('search_path', (select reset_val from pg_settings where name = 'search_path'), true);
    own := pg_catalog.current_schemas(false);
    perform pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
    own := array(select name from unnest(own) name where name !~ '^(outdex$|pg_catalog$|pg_temp)');
    whole := array_to_string(array(
        select quote_ident(name) from unnest('{pg_catalog}' || own || array(
            select distinct nspname::text from pg_opclass join pg_namespace n on n.oid = opcnamespace
            where nspname <> all ('{pg_catalog}' || own) order by 1) || '{pg_temp}') name), ', ');
    update outdex.installation set schemas = own, search_path = whole where part = role and search_path <> whole;
end $$;

-- That search path. While the setting outdex.tenant names a tenant, its schema comes right after pg_catalog.
create or replace function outdex.search_path_of(role text) returns text language plpgsql stable as $$
begin
    return (select concat('pg_catalog', ', ' || quote_ident(nullif(current_setting('outdex.tenant', true), '')),
                          substr(search_path, length('pg_catalog') + 1))
            from outdex.installation where part = role);
end $$;

-- Running daemons poll the generation, and load their definitions again when it has changed.
create or replace function outdex.bump_generation(role text) returns void language sql as $$
    update outdex.installation set generation = generation + 1 where part = role
$$;

-- Revokes all privileges on one of our objects from all but its owner. Default privileges may have given some.
create or replace function outdex.revoke_others(kind text, object text, rights aclitem[], owner oid) returns void
language plpgsql as $$
declare
    holder text;
begin
    for holder in select 'public' union select grantee::regrole::text from aclexplode(rights)
                  where grantee not in (0, owner) loop
        execute format('revoke all on %s %s from %s', kind, object, holder);
    end loop;
end $$;

-- Gives all objects the owner that the oldest routines have. An upgrade may be run by a superuser or by a member of the
-- owner, and SECURITY DEFINER routines must be able to use what it has added.
create or replace function outdex.share_one_owner() returns void language sql as $$
    select outdex.run_statements(array(
        select format('alter table %s owner to %s', oid::regclass, owner) from pg_class
        where relnamespace = 'outdex'::regnamespace and relkind in ('r', 'v', 'S') and relowner <> owner
          and not exists (select from pg_depend where classid = 'pg_class'::regclass and objid = pg_class.oid
                          and refclassid = 'pg_class'::regclass and deptype in ('a', 'i'))
        union all
        select format('alter type %s owner to %s', oid::regtype, owner) from outdex.own_types() where typowner <> owner
        union all
        select format('alter function %s owner to %s', oid::regprocedure, owner) from pg_proc
        where pronamespace = 'outdex'::regnamespace and proname !~ '^capture_\d' and proowner <> owner))
    from (select proowner::regrole from pg_proc where oid = 'outdex.refuse'::regproc) o (owner)
$$;

-- Pins every routine's search path, and revokes all privileges in the schema. It then grants those that anyone may
-- have, and those that the runners and observers need. The grants on outdex.claim() are the operator's, and stay.
create or replace function outdex.settle_privileges() returns void language plpgsql as $$
declare
    routine record;
begin
    perform outdex.share_one_owner();
    perform outdex.revoke_others('table', oid::regclass::text, relacl, relowner)
    from pg_class where relnamespace = 'outdex'::regnamespace and relkind in ('r', 'v', 'S');
    for routine in select oid::regprocedure::text as signature, * from pg_proc
                   where pronamespace = 'outdex'::regnamespace and proname !~ '^capture_\d' loop
        if routine.proname not in ('outbox_rows', 'changes') then
            execute format('alter function %s set search_path = pg_catalog, pg_temp', routine.signature);
        end if;
        continue when routine.proname = 'claim';
        perform outdex.revoke_others('function', routine.signature, routine.proacl, routine.proowner);
        if routine.proname in ('token', 'wait', 'store_for', 'partition_key', 'row_key') then
            execute format('grant execute on function %s to public', routine.signature);
        end if;
    end loop;
    perform outdex.revoke_others('schema', 'outdex', nspacl, nspowner) from pg_namespace where nspname = 'outdex';
    grant usage on schema outdex to public;
    if to_regclass('outdex.indexes') is not null then
        grant select on outdex.indexes to public;
    end if;
    -- sql/queries/clear_schema.sql leaves the former runners and observers in these settings.
    insert into outdex.runners select unnest(nullif(current_setting('outdex.runners', true), '')::name[])
    on conflict do nothing;
    insert into outdex.observers select unnest(nullif(current_setting('outdex.observers', true), '')::name[])
    on conflict do nothing;
    perform outdex.grant_read(role) from outdex.observers where role in (select rolname from pg_roles);
    perform outdex.grant_run(role) from outdex.runners where role in (select rolname from pg_roles);
end $$;

-- For an operator: gives a role all that `outdex run` needs in this database, except for SELECT on the source tables.
create or replace function outdex.grant_run(runner name) returns void language plpgsql as $$
declare
    object text;
begin
    insert into outdex.runners values (runner) on conflict do nothing;
    execute format('grant select on all tables in schema outdex to %I', runner);
    execute format('grant select on all sequences in schema outdex to %I', runner);
    -- Granting every routine is safe. Most run with their caller's rights, and the SECURITY DEFINER routines are those
    -- that the daemon needs.
    for object in select oid::regprocedure::text from pg_proc
                  where pronamespace = 'outdex'::regnamespace and prorettype <> 'trigger'::regtype loop
        execute format('grant execute on function %s to %I', object, runner);
    end loop;
    if exists (select from outdex.installation where part = 'source') then
        perform outdex.grant_source_writes(runner);
    end if;
    if exists (select from outdex.installation where part = 'store') then
        perform outdex.grant_store_writes(runner);
    end if;
end $$;

-- Refuses if dropping one of our objects would also drop something of a user's.
create or replace function outdex.check_unused(catalog regclass, object oid) returns void language sql as $$
    select outdex.refuse(0, format('%s cannot be dropped, because %s depends on it',
                                   pg_describe_object(catalog, object, 0), pg_describe_object(classid, objid, 0)),
                         'Drop that first')
    from pg_depend d where refclassid = catalog and refobjid = object and deptype = 'n' and not exists (
        select from pg_depend own where (own.classid, own.objid, own.refobjid) = (d.classid, d.objid, object)
        and own.deptype in ('a', 'i'))
$$;

create or replace function outdex.check_removable(role text) returns void language plpgsql as $$
begin
    if role = 'source' then
        perform outdex.check_unused('pg_proc', to_regproc('outdex.token'));
        return;
    end if;
    perform outdex.check_unused('pg_proc', to_regproc('outdex.' || name))
    from unnest('{wait, claim, store_for, partition_key, row_key}'::text[]) name;
    perform outdex.check_unused('pg_class', to_regclass(name))
    from unnest('{outdex.indexes, outdex.dead_letters}'::text[]
                || array(select outdex.table_of(c) from outdex.builds c)) name;
end $$;

-- Drops the routines, types, tables and sequences of one role, in a database that keeps its other role. The setting
-- outdex.migrations has the text of the role's migrations, which says what they created.
create or replace function outdex.drop_objects_of(role text) returns void language sql as $$
    select outdex.run_now(array(
        select format('drop function if exists %s cascade', oid::regprocedure) from pg_proc
        where pronamespace = 'outdex'::regnamespace and obj_description(oid, 'pg_proc') = role
        union all
        select format('drop type if exists %s cascade', oid::regtype) from outdex.own_types()
        where obj_description(oid, 'pg_type') = role
        union all
        select format('drop %s if exists outdex.%I cascade',
                      case relkind when 'r' then 'table' when 'S' then 'sequence' else 'type' end, relname)
        from pg_class where relnamespace = 'outdex'::regnamespace and relkind in ('r', 'S', 'c')
          and current_setting('outdex.migrations') ~ format('@CREATES_OBJECT@%s\M', relname)
          -- A table takes its own sequences with it.
          and not exists (select from pg_depend where classid = 'pg_class'::regclass and objid = pg_class.oid
                          and refclassid = 'pg_class'::regclass and deptype in ('a', 'i'))))
$$;

create or replace function outdex.remove_part(role text) returns void language plpgsql as $$
begin
    if role = 'source' then
        perform outdex.drop_publication();
        perform outdex.drop_table(name) from outdex.tables;
        perform outdex.run_statements(array(select format('drop function %s() cascade', outdex.retired_functions())));
    end if;
    delete from outdex.installation where part = role;
    if not exists (select from outdex.installation where part <> 'shared') then
        drop schema outdex cascade;
        return;
    end if;
    delete from outdex.leases where (name = '@RELAY_LEASE@') = (role = 'source');
    perform outdex.drop_objects_of(role);
    perform outdex.take_inventory();
end $$;

create or replace function outdex.run_now(statements text[]) returns void language plpgsql as $$
declare
    statement text;
begin
    foreach statement in array statements loop
        execute statement;
    end loop;
end $$;

-- Whether this is `apply --dry-run`, which reports its statements on the users' tables instead of running them.
create or replace function outdex.is_dry_run() returns boolean language sql stable as $$
    select current_setting('outdex.dry_run', true) is not distinct from 'on'
$$;

-- Runs the statements unless this is a dry run, and returns them for the report.
create or replace function outdex.run_statements(statements text[]) returns text[] language plpgsql as $$
begin
    if not outdex.is_dry_run() then
        perform outdex.run_now(statements);
    end if;
    return statements;
end $$;
