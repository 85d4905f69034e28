-- A cheap test of whether any fingerprint may have changed. The stamp is a hash of the ids of the transactions that
-- last wrote the relevant catalog rows. It costs about a fiftieth of what the fingerprints do, and while it stays the
-- same the relay does not take them.

-- The objects that the present fingerprints depend on. The relay keeps these, and passes them to
-- outdex.catalog_stamp().
--   relations      the tables and all their partitions
--   tables         the relations whose columns matter
--   names          those of the other objects that derived and computed columns use
--   missing        the names of tables that do not exist at present
--   tenant_tables  the names that a new tenant's tables would have
create or replace function outdex.catalog_scope()
returns table (generation bigint, relations oid[], tables oid[], namespaces oid[], types oid[], functions oid[],
               names name[], missing text[], tenant_tables name[]) language sql stable as $$
    with member as (select relation from outdex.tables, unnest((fingerprint).files)),
    tenant_relation as (select distinct unnest(relations) from outdex.tenants),
    tenant_object as (select distinct unnest(other_objects) from outdex.tenants),
    used_type as (select unnest((layout).types) from outdex.tables union table tenant_object)
    select generation,
           array(table member union table tenant_relation)
               || array['outdex.outbox'::regclass, 'outdex.outbox_seq'::regclass]::oid[],
           array(select object from outdex.tables, unnest((fingerprint).others) where kind = 'table'
                 union table tenant_relation
                 union select typrelid from pg_type where oid in (table used_type)),
           array(select distinct relnamespace from pg_class where oid in (table member)),
           array(table used_type),
           array(table tenant_object
                 union select tgfoid from pg_trigger where tgrelid in (table member) and not tgisinternal),
           array(select unnest((layout).names) from outdex.tables
                 union select unnest((layout).names) from outdex.tenants),
           array(select format('%I.%I', schema_name, table_name) from outdex.tables, outdex.named_tables(spec, layout)
                 where case when not (spec).has_tenants
                            then outdex.relation_named(schema_name, table_name) is null end),
           array(select (spec).table_name::name from outdex.tables where (spec).has_tenants)
    from outdex.installation where part = 'source'
$$;

create or replace function outdex.catalog_hash(relations oid[], tables oid[], namespaces oid[], types oid[],
                                               functions oid[]) returns bigint language plpgsql stable
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off as $$
begin
    return hash_array_extended(array(
        select xmin from pg_class where oid = any (relations)
        union all select xmin from pg_trigger where tgrelid = any (relations)
        union all select xmin from pg_inherits where inhparent = any (relations)
        union all select xmin from pg_publication_rel where prrelid = any (relations)
        union all select xmin from pg_publication where pubname = 'outdex'
        union all select xmin from outdex.routes where relation = any (relations)
        union all select xmin from pg_attribute where attrelid = any (tables) and attnum > 0
        union all select xmin from pg_index where indrelid = any (relations)
        union all select xmin from pg_constraint
                  where conrelid = any (tables) and current_setting('server_version_num')::int >= 180000
        union all select xmin from pg_namespace where oid = any (namespaces)
        union all select xmin from pg_enum where enumtypid = any (types)
        union all select xmin from pg_proc where oid = any (functions)), 0)
        # hash_array_extended(array(select relation from outdex.extension_tables(relations) order by 1), 1)
        # outdex.allows_statement_triggers()::int;
end $$;

-- The stamp also changes when a tenant may have come. It never repeats while triggers have skipped changes for which no
-- refill has been requested.
create or replace function outdex.catalog_stamp(relations oid[], tables oid[], namespaces oid[], types oid[],
                                                functions oid[], names name[], missing text[], tenant_tables name[],
                                                out generation bigint, out stamp text)
language plpgsql security definer set search_path = pg_catalog, pg_temp
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off as $$
begin
    select i.generation, concat_ws(' ',
        outdex.history(), current_setting('server_version_num'),
        case when outdex.has_unanswered_skips() then gen_random_uuid() end,
        array(select to_regclass(name)::oid from unnest(missing) name),
        outdex.catalog_hash(relations, tables, namespaces, types, functions), outdex.namesakes_hash(names, null),
        hash_array_extended(array(
            select xmin from pg_auth_members where member = (select oid from pg_roles where rolname = current_user)
            union all select xmin from pg_auth_members where tenant_tables <> '{}'
            union all select xmin from pg_namespace where tenant_tables <> '{}'
            union all select xmin from pg_class where relname = any (tenant_tables)), 0))
    into generation, stamp from outdex.installation i where part = 'source';
end $$;
