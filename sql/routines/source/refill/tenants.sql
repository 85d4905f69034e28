-- Follows the tenants of a table as they come, change and go. A survey marks the tenants that need a look as due. Each
-- due tenant is then followed in a transaction of its own, and no mark covers the table until none is due. Touches
-- outdex.tenants.

-- Like outdex.catalog_stamp(), for one tenant. It also takes in a role's new membership, which could end the tenant's
-- problem. `table_name` is that of its pattern.
create or replace function outdex.tenant_stamp(tenant outdex.tenants, table_name text default null) returns bigint
language plpgsql stable set plan_cache_mode = force_generic_plan set enable_seqscan = off as $$
declare
    home oid := (select oid from pg_namespace where nspname = tenant.schema::name);
    own_name name := coalesce(table_name, (tenant.spec).table_name);
begin
    return outdex.catalog_hash(tenant.relations, tenant.relations, array[home], tenant.other_objects,
                               tenant.other_objects)
        # outdex.namesakes_hash((tenant.layout).names, (tenant.layout).schemas)
        # hash_array_extended(array(
              select xmin from pg_class where relname = own_name and relnamespace = home
              union all
              select xmin from pg_auth_members where tenant.problem is not null), 1)
        # (select hashtextextended(routines, 0) from outdex.installation where part = 'source');
end $$;

-- Makes the tenants due that are new, gone or changed. Returns false if another session is following tenants just now.
create or replace function outdex.survey_tenants(the_table int) returns boolean language plpgsql as $$
declare
    known outdex.tables;
    has_new boolean;
begin
    select * into known from outdex.tables where id = the_table and (layout).problem is null
    for no key update skip locked;
    if not found then
        return exists (select from outdex.tables where id = the_table and (layout).problem is not null);
    end if;
    insert into outdex.tenants (table_id, schema)
    select the_table, schema from (select schema collate "C" from outdex.matching_tables(known.spec)
                                   except select schema from outdex.tenants where table_id = the_table) new;
    has_new := found;
    update outdex.tenants t set due_since = now()
    where table_id = the_table
      and case when due_since is null then stamp <> outdex.tenant_stamp(t, (known.spec).table_name) end;
    perform outdex.bump_generation('source') where found or has_new;
    return true;
end $$;

create or replace function outdex.has_due_tenants(the_table int) returns boolean language sql stable as $$
    select exists (select from outdex.tenants where table_id = the_table and due_since is not null)
$$;

-- Follows one tenant that is due. Returns the statements that it ran, or null if no tenant can be followed now.
--
-- A tenant whose locks cannot be had is tried less and less often. New tenants go first, so that when a schema is
-- renamed, its rows are in the index under the new name before they leave it under the old.
create or replace function outdex.follow_due_tenant(the_table int) returns text[] language plpgsql as $$
declare
    tenant outdex.tenants;
    statements text[];
begin
    perform from outdex.tables where id = the_table for no key update;
    select * into tenant from outdex.tenants where table_id = the_table and schema = (
        select schema from outdex.tenants
        where table_id = the_table and due_since is not null
          and (now() between tried_at and tried_at + least((tried_at - due_since) / 2 + '300 ms', '10 s')) is not true
        order by tried_at nulls first, relation is not null, schema limit 1)
    for update;
    if not found then
        return null;
    end if;
    begin
        statements := outdex.follow_tenant(tenant);
    exception when lock_not_available or deadlock_detected then
        update outdex.tenants set tried_at = clock_timestamp() where (table_id, schema) = (the_table, tenant.schema);
        return '{}';
    end;
    perform outdex.bump_generation('source') where not outdex.has_due_tenants(the_table);
    return statements;
end $$;

-- The relay's way to call outdex.follow_due_tenant(). Tells whether it has worked on a tenant.
create or replace function outdex.follow_next_tenant(the_table int) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    if outdex.is_being_restored() then
        perform outdex.give_way_to_restore();
    end if;
    return outdex.follow_due_tenant(the_table) is not null;
end $$;

-- The step of `apply` that calls outdex.follow_due_tenant(). It is repeated while it says `again`, and its last result
-- has the warnings.
create or replace function outdex.follow_tenants_of(table_name text) returns jsonb language plpgsql as $$
declare
    the_table int := (select id from outdex.tables where name = table_name);
begin
    if outdex.follow_due_tenant(the_table) is not null then
        return '{"again": true}';
    elsif outdex.has_due_tenants(the_table) then
        raise exception 'a tenant''s table is locked' using errcode = 'lock_not_available';
    elsif outdex.uses_wal() and outdex.shed_strays(the_table) then
        return '{"again": true}';
    end if;
    return jsonb_build_object('warnings', array(
        select format('tenant %s: %s', schema, outdex.as_sentences(coalesce(problem, fault))) from outdex.tenants
        where table_id = the_table and coalesce(problem, fault) is not null order by schema));
end $$;
