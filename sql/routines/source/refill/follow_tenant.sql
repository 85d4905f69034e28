-- Follows one tenant: brings its layout and its triggers up to date, and requests the refills that it needs. This is to
-- a tenant what follow.sql is to a plain table. Touches outdex.tenants.
--
-- A tenant that cannot be followed at all has a `problem`, and one that cannot give some column has a `fault`. Either
-- leaves the other tenants alone: see left_out.sql.

-- Returns the statements that it ran.
create or replace function outdex.follow_tenant(known outdex.tenants) returns text[] language plpgsql as $$
declare
    pattern outdex.tables := (select t from outdex.tables t where id = known.table_id);
    first_stamp bigint := outdex.tenant_stamp(known, (pattern.spec).table_name);
    target oid := case when not outdex.is_excluded(pattern.spec, known.schema)
                       then outdex.table_in(known.schema, (pattern.spec).table_name) end;
    fresh outdex.tenants := known;
    statements text[];
    locked regclass[];
    has_lost boolean := known.has_missed;
    has_gained boolean := true;
    has_failed boolean := false;
begin
    if known.relation is not null and known.relation is distinct from target then
        perform outdex.request_tenant_deletes(known, 'a tenant''s table is gone');
        fresh.relation := null;
    end if;
    if target is null then
        delete from outdex.tenants where (table_id, schema) = (known.table_id, known.schema);
        return '{}';
    end if;

    fresh.spec := outdex.tenant_spec(pattern.spec, known.schema);
    begin
        fresh := outdex.inspect_tenant(fresh, pattern.capture_id);
        select coalesce(array_agg(s.statement), '{}'), array_agg(s.locked) filter (where s.locked is not null)
        into statements, locked from outdex.tenant_capture_statements(known.table_id, fresh.layout) s;
        perform outdex.take_locks(locked, 'share row exclusive') where locked is not null;
        -- The fingerprint is compared under those locks, and before our own statements change it.
        if fresh.relation is not null and known.problem is null then
            fresh.fingerprint := outdex.take_fingerprint(known.table_id, known.spec, known.layout, null);
            if outdex.is_mere_rename(known.spec, known.fingerprint, fresh.fingerprint, known.layout, fresh.layout)
               and fresh.spec = known.spec then
                known.fingerprint := fresh.fingerprint;
                known.layout := fresh.layout;
            end if;
            select * into has_lost, has_gained from outdex.tenant_changes(known, fresh.fingerprint);
        end if;
        perform outdex.run_statements(statements);
    exception when others then
        if left(sqlstate, 2) in ('40', '53', '55', '57', '58', 'XX') then  -- These pass, or are the server's fault.
            raise;
        end if;
        statements := '{}';
        has_failed := true;
        fresh.layout := outdex.failed_layout(outdex.tenant_problem(target, sqlstate, sqlerrm));
    end;

    fresh.problem := (fresh.layout).problem;
    fresh.has_missed := fresh.problem is not null and fresh.relation is not null;
    if fresh.problem is null then
        perform outdex.refill_tenant(known, fresh, target, has_lost, has_gained);
        fresh.relation := target;
        fresh.lacking_columns := array(select name from unnest((pattern.layout).queries.value_names) name
                                       where name <> all (outdex.given_columns(fresh.layout)));
    end if;
    fresh.stale_columns := array(
        select distinct unnest(known.stale_columns || outdex.unpublished_columns(fresh)) order by 1);
    perform outdex.save_tenant(fresh, statements = '{}' and known.problem is null and fresh.relation = known.relation
                                      and fresh.spec = known.spec and fresh.layout = known.layout);

    -- The new stamp must not vouch for what a migration did while we waited for its lock.
    if outdex.table_in(known.schema, (pattern.spec).table_name) is distinct from target
       or has_failed and first_stamp <> outdex.tenant_stamp(known, (pattern.spec).table_name) then
        perform outdex.fail_as_changing();
    end if;
    return statements;
end $$;

-- Returns the tenant with the layout that its spec comes to now.
create or replace function outdex.inspect_tenant(tenant outdex.tenants, first_capture_id int) returns outdex.tenants
language plpgsql as $$
declare
    layout outdex.layout;
begin
    perform outdex.enter_tenant(tenant.schema);
    layout := outdex.inspect_table(tenant.spec);
    tenant.inspection := md5(layout::text);
    layout := outdex.reconcile_types(tenant.table_id, tenant.spec, layout);
    perform outdex.enter_tenant(null);
    layout.captures := outdex.name_tenant_captures(tenant.table_id, first_capture_id, tenant.schema, layout);
    tenant.layout := layout;
    return tenant;
end $$;

-- All tenants publish a column under one type. Where a tenant's type is wider, this widens the shared type. Where it is
-- a different type altogether, the returned layout has a fault for that column.
create or replace function outdex.reconcile_types(the_table int, spec outdex.spec, own outdex.layout)
returns outdex.layout language plpgsql as $$
declare
    shared outdex.layout := (select layout from outdex.tables where id = the_table);
    odd record;
    widened outdex.published_column;
    failed outdex.published_column;
begin
    for odd in select o.ordinality::int as own_place, s.ordinality::int as shared_place, name, o.type,
                      s.type as shared_type, name = any (spec.identity) as is_identity,
                      o.collation_name is not distinct from s.collation_name as sorts_alike
               from unnest(own.columns) with ordinality o join unnest(shared.columns) with ordinality s using (name)
               where o.type is not null and (o.type, o.collation_name) is distinct from (s.type, s.collation_name)
    loop
        continue when odd.sorts_alike and outdex.type_fits(odd.type, odd.shared_type, odd.is_identity);
        if odd.sorts_alike and outdex.type_fits(odd.shared_type, odd.type, odd.is_identity) then
            widened := shared.columns[odd.shared_place];
            widened.type := odd.type;
            shared.columns[odd.shared_place] := widened;
            update outdex.tables set layout = shared where id = the_table;
            perform outdex.bump_generation('source');
            continue;
        end if;
        failed := own.columns[odd.own_place];
        failed.sql := null;
        failed.fault := format(
            E'column "%s" of table %s has %s than was applied.\nChange it back, or migrate most tenants and run '
            '`outdex apply`', odd.name, outdex.relation_of(spec),
            case when odd.sorts_alike then format('another type (%s, not %s)', odd.type, odd.shared_type)
                 else 'another collation' end);
        if odd.is_identity then
            return outdex.failed_layout(failed.fault);
        end if;
        own.columns[odd.own_place] := failed;
    end loop;
    return own;
end $$;

create or replace function outdex.tenant_problem(relation oid, state text, message text) returns text
language sql stable as $$
    select case when state = '42501' and not pg_has_role(relowner, 'usage')
        then format(E'role %1$I cannot %4$s table %2$s, which belongs to role %3$s.\nRun GRANT %3$s TO %1$I, or '
                    'give it the table', current_user, oid::regclass, relowner::regrole,
                    case when outdex.uses_wal() then 'publish' else 'add the trigger to' end)
        else format(E'table %s cannot be followed: %s.\nMend that, and run `outdex apply`', oid::regclass, message) end
    from pg_class where oid = relation
$$;

-- Whether a tenant may have lost rows unseen, and whether it may have gained or changed some, going by its known
-- fingerprint and the present one. A change to a row's identity does both.
create or replace function outdex.tenant_changes(known outdex.tenants, present outdex.fingerprint, out has_lost boolean,
                                                 out has_gained boolean) language plpgsql as $$
declare
    changed text[] := outdex.changed_kinds(known.fingerprint, present, (known.layout).captures);
    has_watches boolean := cardinality((known.layout).captures) > 1;
    may_have_other_identities boolean;
    losers oid[];
    gainers oid[];
begin
    select * into losers, gainers from outdex.partition_changes(known.fingerprint, present);
    may_have_other_identities := known.has_missed or changed && '{table, trigger, persistence, key, label, field}'
        or changed <> '{}' and exists (
            select attrelid, attnum, xmin::text from pg_attribute
            where attrelid = known.relation and attname = any (outdex.present_identity(known.spec))
            except select relation, number, writer from unnest((known.fingerprint).columns));
    has_lost := may_have_other_identities or losers <> '{}';
    has_gained := may_have_other_identities or changed <> '{}' or losers <> '{}' and has_watches
        or exists (select from outdex.unread_partitions(gainers, losers));
end $$;

-- Requests the refills that take a tenant from its `known` state to the `fresh` one. `fresh.relation` is still null if
-- the table `target` is new to us.
create or replace function outdex.refill_tenant(known outdex.tenants, fresh outdex.tenants, target oid,
                                                has_lost boolean, has_gained boolean) returns void
language plpgsql as $$
declare
    regains_columns boolean := outdex.given_columns(fresh.layout) && known.lacking_columns;
    watches_otherwise boolean := not outdex.watches_still_serve(known.layout, fresh.layout);
    reads_otherwise boolean := (fresh.layout).definitions is distinct from (known.layout).definitions or exists (
        select name, sql from unnest((fresh.layout).columns) where sql is not null
        except select name, sql from unnest((known.layout).columns));
    -- If the file has changed what is published, a full refill is on its way, and marks need not wait for that.
    awaits_full_refill boolean := exists (
        select from outdex.refills where table_id = known.table_id and kind = 'table' and first_version is null);
begin
    -- Sweeps spare a tenant that lacks a column, so the stores may have kept entries of rows that are gone.
    if fresh.relation is not null and (has_lost or regains_columns) then
        perform outdex.request_tenant_deletes(known, 'a tenant may have lost rows', not has_lost);
    end if;
    if (has_gained or watches_otherwise or reads_otherwise and not awaits_full_refill)
       and exists (select from outdex.family_of(target) member where pg_relation_size(member) > 0) then
        perform outdex.request_tenant_refill(known, 'tenant', 'a tenant is new or has changed');
    end if;
    if fresh.relation is not null and known.deferred_keys <> '{}' and not (has_lost and has_gained) then
        execute outdex.keys_insertion('select unnest($1)')
        using known.deferred_keys, outdex.request_tenant_refill(known, 'keys', 'a tenant could not be read');
    end if;
end $$;

-- Returns the refill's number. A tenant's records go on lacking a column until the scan that brings it has ended.
create or replace function outdex.request_tenant_refill(known outdex.tenants, refill_kind text, refill_cause text,
                                                        is_for_stores_only boolean default false) returns bigint
language sql as $$
    select outdex.request_refill(
        known.table_id, refill_cause, refill_kind, tenant => known.schema, is_for_stores_only => is_for_stores_only,
        store_bounds => format('_schema = %L', known.schema), lacking_columns => array(
            select unnest(known.lacking_columns)
            union
            select unnest(lacking_columns) from outdex.refills
            where (table_id, tenant) = (known.table_id, known.schema) and kind <> 'vanished'))
$$;

-- Requests deletes for the rows that a tenant has lost. The stores name most of those rows, but not a row whose delete
-- they took from an aborted Kafka transaction: see vanished_keys.sql. After the abort the relay reads that change
-- again, so the row's key is among the deferred keys, unless the tenant had a problem and its changes were passed over.
create or replace function outdex.request_tenant_deletes(known outdex.tenants, cause text,
                                                         is_for_stores_only boolean default false) returns void
language plpgsql as $$
declare
    vanished bigint := outdex.request_tenant_refill(known, 'vanished', cause, is_for_stores_only);
begin
    if known.problem is not null then
        perform outdex.request_topic_purge(known.table_id, 'a tenant''s changes were passed over');
    else
        perform outdex.keep_vanished_keys(known.deferred_keys, vanished)
        from outdex.tables where id = known.table_id and (spec).topic is not null;
    end if;
end $$;

-- Stores a tenant that has been followed. If nothing about it has changed, it keeps the fingerprint that was just
-- compared, and stays due if that is out of date already. Otherwise it gets a new fingerprint.
create or replace function outdex.save_tenant(fresh outdex.tenants, is_unchanged boolean) returns void
language plpgsql as $$
declare
    own outdex.layout := fresh.layout;
    present outdex.fingerprint;
begin
    -- The tenant's stamp looks at these two lists, and at the layout's names.
    fresh.relations := array(
        select outdex.family_of(unnest(outdex.tables_of(fresh.spec, own)))
        union select typrelid from pg_type where oid = any (own.types) and typrelid <> 0
        except select null order by 1);
    fresh.other_objects := own.types || array(
        select to_regproc('outdex.' || routine)::oid from unnest(own.captures)
        where to_regproc('outdex.' || routine) is not null);
    fresh.fault := (select c.fault from unnest(own.columns) c where c.fault is not null limit 1);
    -- The stamp is read before the fingerprint, so that it vouches for no later change.
    fresh.stamp := outdex.tenant_stamp(fresh);
    if fresh.problem is null then
        present := outdex.take_fingerprint(fresh.table_id, fresh.spec, own, null);
        perform outdex.require_current(fresh.spec, own);
    end if;

    update outdex.tenants
    set relation = fresh.relation, spec = fresh.spec, layout = own, inspection = fresh.inspection,
        relations = fresh.relations, other_objects = fresh.other_objects, stamp = fresh.stamp,
        fingerprint = case when is_unchanged then fresh.fingerprint else present end,
        due_since = case when is_unchanged and present <> fresh.fingerprint then now() end,
        tried_at = null, probed_at = now(), deferred_keys = '{}', has_missed = fresh.has_missed,
        problem = fresh.problem, fault = fresh.fault,
        lacking_columns = fresh.lacking_columns, stale_columns = fresh.stale_columns,
        homes = array(select home from generate_series(0, (select max(position) from unnest(own.captures))) place
                      left join unnest(own.captures) on position = place order by place),
        triggers = array(select format('outdex_%s_%s_%s%s', kind, table_id, position, suffix)
                         from unnest(outdex.trigger_captures(own)),
                              unnest(array_append(@NOTING_TRIGGER_KINDS@, 'truncate')) kind)
    where (table_id, schema) = (fresh.table_id, fresh.schema);
end $$;
