-- Whether a role sees less in this source than an index table would show it. The role may be `public`. `apply` asks
-- this on an upgrade, before it revokes a grant. Reads only the catalogs.

-- Whether row-level security may hide a row from the role. Only a policy that is the constant `true` is sure to hide
-- none.
create or replace function outdex.policies_hide_rows(target pg_class, role name) returns boolean
language sql stable as $$
    select target.relrowsecurity
       and not exists (select from pg_roles where rolname = role and (rolsuper or rolbypassrls))
       and (target.relforcerowsecurity or not outdex.has_rights_of(role, target.relowner))
       and (coalesce(bool_or(not polpermissive and not is_true), false)
            or not coalesce(bool_or(polpermissive and is_true), false))
    from (select polpermissive, pg_get_expr(polqual, polrelid) = 'true' as is_true from pg_policy
          where polrelid = target.oid and polcmd in ('r', '*')
            and exists (select from unnest(polroles) subject where outdex.has_rights_of(role, subject))) policy
$$;

-- What keeps the role from reading these columns in every row of the table, or null.
create or replace function outdex.obstacle_to_select(target pg_class, columns text[], role name) returns text
language sql stable as $$
    select case when not has_schema_privilege(role, target.relnamespace, 'usage')
                     or not has_any_column_privilege(role, target.oid, 'select')
                    then format('it may not read table %s', target.oid::regclass)
                when closed is not null
                    then format('it may not read column "%s" of table %s', closed, target.oid::regclass)
                when outdex.policies_hide_rows(target, role)
                    then format('row-level security hides rows of table %s from it', target.oid::regclass) end
    from (select min(attname::text) from pg_attribute
          where attrelid = target.oid and attname = any (columns)
            and not has_column_privilege(role, attrelid, attnum, 'select')) c (closed)
$$;

-- The tables and columns that these published columns are made from, and the views through which they are read.
create or replace function outdex.origins_of(spec outdex.spec, published text[])
returns table (relation oid, columns text[], views oid[]) language sql as $$
    with derived as materialized (
        select outdex.inspect_derive(spec, name) as report from unnest(published) name where spec.derive ? name)
    select outdex.table_in(spec.schema_name, spec.table_name), outdex.present_names(spec, published), '{}'::oid[]
    union all
    select id::oid, outdex.columns_read(array[report], id::oid), outdex.texts(report->'views')::oid[]
    from derived, jsonb_object_keys(report->'reads') id
    union all
    select relation, coalesce(columns, '{}'), '{}' from derived, outdex.tables_among(outdex.uses_in(report))
    where via is not null
$$;

-- Whether one of the views reads the table with its owner's rights, and the role may read that view.
create or replace function outdex.reads_through_view(role name, target oid, views oid[]) returns boolean
language sql stable as $$
    select exists (select from pg_class v join pg_rewrite r on ev_class = v.oid
                   join pg_depend on classid = 'pg_rewrite'::regclass and objid = r.oid
                   where v.oid = any (views) and refclassid = 'pg_class'::regclass and refobjid = target
                     and has_table_privilege(role, v.oid, 'select')
                     and not exists (select from pg_options_to_table(v.reloptions)
                                     where case when option_name = 'security_invoker' then option_value::boolean end))
$$;

-- {role: cause} for those of the roles that see less here than the index's inputs show. A role that this server does
-- not have is left out, since nothing here says what it may see.
create or replace function outdex.hidden_from(planned_spec jsonb, definition jsonb, roles jsonb) returns jsonb
language plpgsql as $$
declare
    spec outdex.spec := outdex.spec_from_json(planned_spec);
    unproved name[] := array(select role from unnest(outdex.texts(roles)::name[]) role
                             where role = 'public' or role in (select rolname from pg_roles));
    hidden jsonb := '{}';
    tenant text;
begin
    for tenant in select schema from outdex.matching_tables(spec) where spec.has_tenants
                  union all
                  select null where not spec.has_tenants loop
        exit when unproved = '{}';
        perform outdex.enter_tenant(tenant);
        select hidden || coalesce(jsonb_object_agg(role, cause), '{}') into hidden
        from outdex.origins_of(outdex.tenant_spec(spec, tenant), outdex.input_names(definition))
        join pg_class t on t.oid = relation, unnest(unproved) role, outdex.obstacle_to_select(t, columns, role) cause
        where cause is not null and not outdex.reads_through_view(role, relation, views);
        unproved := array(select role from unnest(unproved) role where not hidden ? role::text);
    end loop;
    perform outdex.enter_tenant(null);
    return hidden;
end $$;
