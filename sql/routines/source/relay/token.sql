-- Tokens, with which an application waits for its own writes. shared/token_parts.sql describes their form.

-- The token's moment is at least the clock's time, because a restored source's versions are behind those of the history
-- that it lost. The lineage is there because transaction ids repeat on both sides of a promotion.
create or replace function outdex.token() returns text
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    source_name text;
    moment bigint;
    -- A read-only transaction has no writes of its own to wait for, so the moment is enough.
    writer xid8 := case when not current_setting('transaction_read_only')::boolean then pg_current_xact_id() end;
    lineage text;
    tenants text;
begin
    -- Like a trigger, this must not fail the application's transaction if our tables are gone or out of reach.
    begin
        select name, greatest(outdex.microseconds(clock_timestamp()), (select last_value + 1 from outdex.last_version))
        into source_name, moment from outdex.installation where part = 'source';
        lineage := case when not pg_is_in_recovery() then outdex.token_digest(outdex.lineage()) end;
        if writer is not null then
            tenants := outdex.written_tenants();
            perform outdex.prompt_relay();
        end if;
    exception when insufficient_privilege or undefined_table or undefined_column or undefined_function then
        null;
    end;
    if source_name is null then
        raise warning 'the schema outdex is damaged, so there is no token' using hint = 'Run `outdex apply`.';
        return null;
    end if;
    return format('%s:%s:%s:%s', source_name, writer, moment, lineage) || coalesce(':' || tenants, '');
end $$;

-- The digests of the tenants that this transaction has written to. A store can then cover the token although some other
-- tenant is left out. Such a tenant may have no trigger, so only the transaction's locks can tell.
--
-- Null, which stands for all tenants, if it has written to none, to more than eight, or to a table that they share.
create or replace function outdex.written_tenants() returns text language plpgsql as $$
begin
    -- Reading pg_locks briefly stops all locking in the server, so it is done only while the answer can matter.
    if not exists (select from outdex.tenants where stale_columns <> '{}')
       and not exists (select from outdex.tenants where due_since is not null) then
        return null;
    end if;
    return (
        select string_agg(distinct outdex.token_digest(nspname), '.')
        from (select distinct coalesce(pg_partition_ancestors, relation)
              from pg_locks left join lateral pg_partition_ancestors(relation) on true
              where pid = pg_backend_pid() and locktype = 'relation'
                and mode not in ('AccessShareLock', 'RowShareLock')) written (relation),
             lateral (select relname, nspname from pg_class c join pg_namespace n on n.oid = relnamespace
                      where c.oid = relation offset 0) named,
             lateral (select exists (select from outdex.tenants t
                                     where written.relation = any (relations) and t.schema <> nspname::text)
                      offset 0) s (is_shared)
        where is_shared or nspname::text in (select schema from outdex.tenants)
           or relname::text in (select (spec).table_name from outdex.tables where (spec).has_tenants)
        having count(distinct nspname) <= 8 and not bool_or(is_shared));
end $$;

-- Tokens that together stand for all that has been written so far, and for each transaction that is writing now. They
-- become the fences of a unique index; see store/unique/fences.sql.
create or replace function outdex.tokens_of_writers() returns text[] language plpgsql as $$
declare
    own xid8 := pg_current_xact_id();
    -- A transaction that is being prepared leaves the first view after it has entered the second.
    writers xid[] := array(select backend_xid from pg_stat_activity
                           where datname = current_database() and backend_xid is not null and usesysid is not null);
    parts outdex.token_parts;
begin
    writers := writers || array(select transaction from pg_prepared_xacts where database = current_database());
    parts := outdex.parse_token(outdex.token());
    -- Those views have only the low 32 bits of an id.
    return array(select distinct format('%s:%s:%s:%s', parts.source, own::text::bigint - age(writer), parts.moment,
                                        parts.issuer)
                 from unnest(writers || own::xid) writer);
end $$;
