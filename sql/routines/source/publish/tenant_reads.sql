-- Reads the rows of a table that has tenants, by querying each tenant in turn. These run with the reader's own rights.
--
-- When the relay cannot read a tenant, it defers it: the tenant becomes due, its keys are put by in outdex.tenants, and
-- the other tenants go on. Readers other than the relay pass false as `may_defer`, and get the error.

-- Runs one of a tenant's queries, with the tenant's schema first on the search path. The rollback gives up the locks,
-- since a read of thousands of tenants would otherwise fill the server's lock table. The returned rows outlast it.
-- For `notes_reads`, see refill/seen_reads.sql.
create or replace function outdex.query_tenant(tenant outdex.tenants, query text, keys text[], number bigint,
                                               notes_reads boolean default false)
returns table (n bigint, key text, texts text[], writer xid) language plpgsql as $$
declare
    unexpected oid[];
begin
    -- A tenant that is due may have been deferred for a lock. Waiting for that lock again would slow every read.
    perform set_config('lock_timeout', '2ms', true) where tenant.due_since is not null;
    perform outdex.enter_tenant(tenant.schema);
    perform set_config('search_path', outdex.search_path_of('source'), true);
    return query execute outdex.checking_names((tenant.layout).queries.names_check, query) using keys, number;
    if notes_reads then
        unexpected := outdex.other_locked_relations(outdex.expected_reads(tenant.layout));
    end if;
    raise sqlstate '@SQLSTATE_UNDO@';
exception when sqlstate '@SQLSTATE_UNDO@' then
    if notes_reads then
        perform outdex.note_reads(outdex.table_name_of(tenant.spec), tenant.schema, unexpected);
    end if;
end $$;

-- Defers a tenant. The `keys` are read again once it has been followed. If they are null, or too many have piled up,
-- all its rows are. Keys that are discarded may be those of deleted rows, which a purge then takes out of the topic.
--
-- `failure` is the error of a query that reads no rows, if that failed too. If the tenant has not changed, following it
-- would not help. So the failure becomes its problem, until something does change.
create or replace function outdex.defer_tenant(the_table int, tenant_name text, failure text, keys text[]) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    tenant outdex.tenants;
begin
    perform from outdex.tables where id = the_table for no key update;  -- The table's row is always locked first.
    select * into tenant from outdex.tenants where (table_id, schema) = (the_table, tenant_name) for update;
    if failure is null or tenant.due_since is not null or tenant.stamp is distinct from outdex.tenant_stamp(tenant) then
        tenant.deferred_keys := array(select distinct unnest(tenant.deferred_keys || keys));
        if octet_length(tenant.deferred_keys::text) > 1 << 20 then
            tenant.deferred_keys := '{}';
            tenant.has_missed := true;
            perform outdex.request_topic_purge(the_table, 'too many changes waited for a tenant');
        end if;
        update outdex.tenants
        set due_since = coalesce(due_since, now()), has_missed = tenant.has_missed or keys is null,
            deferred_keys = tenant.deferred_keys
        where (table_id, schema) = (the_table, tenant_name);
    else
        tenant.problem := format(E'role %s cannot read table %s: %s.\nGrant it that, or mend the cause and run '
                                 '`outdex apply`', session_user, tenant.relation::regclass, failure);
        update outdex.tenants
        set problem = tenant.problem, stamp = outdex.tenant_stamp(tenant), has_missed = true,
            stale_columns = '{_schema}', probed_at = now()
        where (table_id, schema) = (the_table, tenant_name);
    end if;
    perform outdex.bump_generation('source');
end $$;

-- Call it when a tenant's query has failed with the SQLSTATE `state`. It tries the query on `no_keys`, which name no
-- row. If that works, a row is at fault, and this returns false. Otherwise it defers the tenant, and returns true.
create or replace function outdex.defer_unless_rows_fault(tenant outdex.tenants, state text, query text, no_keys text[],
                                                          keys text[] default null) returns boolean
language plpgsql as $$
declare
    failure text;
begin
    begin
        if state not in ('55P03', '@SQLSTATE_RENAMED@') then
            perform from outdex.query_tenant(tenant, query, no_keys, 0);
            return false;
        end if;
    exception when lock_not_available or sqlstate '@SQLSTATE_RENAMED@' then
        null;
    when others then
        if not outdex.is_mistake(sqlstate) then
            raise;
        end if;
        failure := sqlerrm;
    end;
    perform outdex.defer_tenant(tenant.table_id, tenant.schema, failure, keys);
    return true;
end $$;

-- Fails if one of the relations has a partition that is not among them. If we published the rows of a partition that we
-- have not noted, it could be dropped again unseen, and leave its entries behind.
create or replace function outdex.require_known_partitions(known oid[]) returns boolean language plpgsql stable as $$
begin
    if exists (select from pg_inherits where inhparent = any (known) and inhrelid <> all (known)) then
        raise exception 'a partition has come' using errcode = 'lock_not_available';
    end if;
    return true;
end $$;

-- outdex.rows_query() for some columns of a tenant. An empty name stands for the whole row as JSON.
create or replace function outdex.tenant_rows_query(tenant outdex.tenants, names text[]) returns text
language plpgsql stable as $$
begin
    return outdex.rows_query(array(
        select case when name = '' then outdex.whole_row_text(tenant.spec) else coalesce(sql, 'null::text') end
        from unnest(names) with ordinality n (name, place) left join unnest((tenant.layout).columns) using (name)
        order by place),
        outdex.with_readable_writer((tenant.layout).queries.row_clause, (tenant.spec).table_name, tenant.relation));
end $$;

-- For each key in turn:
--   is_known  false if its tenant has a problem, or has been deferred
--   texts     the named columns, as `rows_sql` gives them
--   lacks     the names of those that its tenant lacks, or null
create or replace function outdex.tenant_rows(the_table int, keys text[], names text[], most_bytes bigint,
                                              may_defer boolean)
returns table ("outdex n" bigint, "outdex key" text, is_known boolean, texts text[], lacks text[], writer xid)
language sql as $$
    select places[n], own[n], r.is_known, r.texts, r.lacks, r.writer
    from (select (key::text[])[1] collate "C", array_agg(key), array_agg(place)
          from unnest(keys) with ordinality k (key, place) group by 1) g (schema, own, places),
         outdex.rows_of_tenant(the_table, schema, own, names, most_bytes, may_defer) r
    order by 1
$$;

-- outdex.tenant_rows() for the keys of one tenant.
create or replace function outdex.rows_of_tenant(the_table int, tenant_name text, keys text[], names text[],
                                                 most_bytes bigint, may_defer boolean)
returns table (n bigint, is_known boolean, texts text[], lacks text[], writer xid) language plpgsql as $$
declare
    tenant outdex.tenants;
    query text;
begin
    select * into tenant from outdex.tenants where (table_id, schema) = (the_table, tenant_name);
    if tenant.relation is not null and tenant.problem is null then
        query := concat_ws(' ', outdex.tenant_rows_query(tenant, names),
                           case when may_defer then (tenant.layout).queries.types_check end);
        if may_defer and (tenant.layout).has_partitions then
            query := format('select * from (%s) q where outdex.require_known_partitions(%L)', query, tenant.relations);
        end if;
        lacks := nullif(array(
            select wanted from unnest(names) wanted
            where wanted <> '' and wanted not in (select name from unnest((tenant.layout).columns)
                                                  where sql is not null)), '{}');
        begin
            return query select r.n, true, r.texts, lacks, r.writer
                         from outdex.query_tenant(tenant, query, keys, most_bytes,
                                                  may_defer and (tenant.layout).has_dynamic_functions) r;
            return;
        exception when others then
            if not (may_defer and outdex.defer_unless_rows_fault(tenant, sqlstate, query, '{}', keys)) then
                raise;
            end if;
        end;
    end if;
    -- A tenant that has never been followed counts as having no rows. It will be scanned once it has been.
    return query select generate_series(1, cardinality(keys))::bigint, tenant.relation is null, null::text[],
                        null::text[], null::xid;
end $$;

-- The next `most` keys after the key `after`, of one tenant or with a null `tenant_name` of all.
--
-- This fails at a tenant that is locked, or that has changed and is about to be followed. Skipping that tenant would
-- let a sweep take its entries, and a mark cover rows that were never read.
create or replace function outdex.tenant_keys(the_table int, after text, most int, tenant_name text, may_defer boolean)
returns table (key text, writer xid) language plpgsql as $$
declare
    begun text := (after::text[])[1];
    tenant outdex.tenants;
    query text;
    given int;
begin
    for tenant in select * from outdex.tenants
                  where table_id = the_table and schema >= coalesce(tenant_name, begun, '') and relation is not null
                    and problem is null
                  order by schema loop
        exit when most = 0 or tenant.schema <> tenant_name;
        query := case tenant.schema when begun then (tenant.layout).queries.next_page_sql
                                    else (tenant.layout).queries.first_page_sql end;
        query := outdex.with_readable_writer(query, 't', tenant.relation);
        begin
            return query select r.key, r.writer from outdex.query_tenant(tenant, query, array[after], most) r;
            get diagnostics given = row_count;
            most := most - given;
        exception when others then
            if sqlstate = '55P03' or not may_defer then
                raise;
            elsif sqlstate = '@SQLSTATE_RENAMED@' or tenant.due_since is not null
                  or tenant.stamp <> outdex.tenant_stamp(tenant) then
                raise exception 'a tenant is being changed' using errcode = 'lock_not_available';
            elsif not outdex.defer_unless_rows_fault(tenant, sqlstate, query, array[after]) then
                raise;
            end if;
        end;
    end loop;
end $$;
