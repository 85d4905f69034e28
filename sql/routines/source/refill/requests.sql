-- The refills that the daemon and the commands ask for. Other refills are requested where their cause is noticed:
-- search for outdex.request_refill() to find them all.

-- For a build that has missed records. It needs a full refill that begins after the given version, and there may have
-- been one already. Marks do not wait for it, since the other builds have missed nothing.
create or replace function outdex.request_refill_after(table_name text, version bigint) returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
    select from outdex.tables where name = table_name for no key update;  -- No refill begins while we decide.
    select outdex.request_refill(id, 'an index needs all rows', marks_wait => false)
    from outdex.tables
    where name = table_name and sweep <= version
      and not exists (select from outdex.refills where table_id = id and kind = 'table' and first_version > version)
$$;

-- For a topic that has lost records which it had acknowledged. The new `log` in the marks tells the workers to trust
-- nothing that they have read.
create or replace function outdex.refill_lost_topic(the_table int) returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
    update outdex.tables
    set log = greatest(log + 1, outdex.microseconds(clock_timestamp())), sweep = 0, saved_version = 0
    where id = the_table;
    delete from outdex.refills where table_id = the_table and kind = 'topic';
    select outdex.replace_refills(the_table, 'its topic has lost records');
$$;

-- Requests a full refill of every table if the source has lost part of its history, and tells whether it has. The
-- parameters are those of outdex.has_lost_history().
create or replace function outdex.check_history(versions jsonb, all_answered boolean) returns boolean
language plpgsql as $$
declare
    is_lost boolean := outdex.has_lost_history(versions, all_answered);
begin
    perform outdex.request_refill(id, 'the source is behind what it has published') from outdex.tables where is_lost;
    return is_lost;
end $$;

-- Has the relay delete every key of this source in the table's topic that names no row. With no topic, it does nothing.
create or replace function outdex.request_topic_purge(the_table int, cause text) returns void language sql as $$
    select outdex.request_refill(id, request_topic_purge.cause, 'topic', marks_wait => false,
                                 below_version => greatest(outdex.microseconds(clock_timestamp()), last_value + 1))
    from outdex.tables, outdex.last_version where id = the_table and (spec).topic is not null
$$;

-- For `verify --topic --repair`.
create or replace function outdex.request_purge(table_name text) returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
    select outdex.request_topic_purge(id, '`verify` found keys that name no row')
    from outdex.tables where name = table_name
$$;

-- Whether the relay has refills of the table to finish. Any of them may take rows or columns out of the topic.
create or replace function outdex.has_refills(table_name text) returns boolean language sql stable as $$
    select exists (select from outdex.tables join outdex.refills on table_id = id where name = table_name)
$$;

-- For a change to a watched table that cannot be traced to rows. It has one tenant's rows published again, or with a
-- null `tenant_name` all rows. Returns the refill's number. Each request puts the refill off a little, up to a limit.
-- Only the relay calls this, and it reads outdex.refill_state() afterwards.
create or replace function outdex.request_untraced_refill(spec_name text, tenant_name text) returns bigint
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    cause constant text := 'a table has changed whose join cannot be traced';
    the_table int := (select id from outdex.tables where name = spec_name for no key update);
    queued bigint := (select min(number) from outdex.refills
                      where (table_id, tenant, kind) = (the_table, tenant_name, 'tenant') and first_version is null
                        and marks_wait);
begin
    if tenant_name is null then
        queued := outdex.request_refill(the_table, cause, tells_relay => false);
    elsif queued is null then
        select outdex.request_tenant_refill(t, 'tenant', cause) into queued from outdex.tenants t
        where (table_id, schema) = (the_table, tenant_name);
    end if;
    update outdex.refills
    set burst_began = coalesce(burst_began, now()),
        not_before = least(now() + interval '@BURST_PAUSE_MS@ ms',
                           coalesce(burst_began, now()) + interval '@LONGEST_BURST_MS@ ms')
    where number = queued;
    return coalesce(queued, 0);
end $$;

-- SQL that stores the keys which a query gives, as the keys of the refill whose number is $2.
create or replace function outdex.keys_insertion(keys_query text) returns text language sql immutable as $$
    select format('insert into outdex.refill_keys select $2, (place - 1) / 1000, pg_catalog.array_agg(key) from ('
                  'select key, pg_catalog.row_number() over () from (%s) found (key)) numbered (key, place) group by 2',
                  keys_query)
$$;

-- For changes to a watched table that touch more rows than the relay can hold in memory. `watch_sql` gives the keys of
-- those rows, and runs with the relay's own rights. It may take long, so the table is locked only after it has run.
-- Returns outdex.refill_state().
create or replace function outdex.request_touched_rows(the_table int, known_capture_id int, watch_sql text,
                                                       changed_keys text[]) returns jsonb language plpgsql as $$
declare
    number bigint := nextval('outdex.refill_numbers');
    insertion text := outdex.keys_insertion(watch_sql);
begin
    perform set_config('search_path', outdex.search_path_of('source'), true);
    execute insertion using changed_keys, number;
    perform pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);

    perform outdex.request_refill(the_table, 'a watched table has changed', 'keys', reserved_number => number,
                                  tells_relay => false);
    if not exists (select from outdex.tables where id = the_table and capture_id = known_capture_id) then
        raise exception 'the table is being changed' using errcode = 'lock_not_available';
    end if;
    return outdex.refill_state(the_table);
end $$;
