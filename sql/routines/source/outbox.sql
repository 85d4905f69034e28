-- Writing to the outbox, reading it by snapshot, and emptying it.

create or replace function outdex.token() returns text language plpgsql security definer
set search_path = pg_catalog, pg_temp as $$
declare
    moment bigint := outdex.microseconds(clock_timestamp());
    writer xid8;
begin
    -- A read-only transaction has nothing of its own to wait for, so the time is enough.
    if not current_setting('transaction_read_only')::boolean then
        insert into outdex.outbox (hook) values (0) returning xid into writer;
    end if;
    return format('%s:%s:%s', (select name from outdex.installation where part = 'source'), writer, moment);
end $$;

-- Has rows published again: for a repair, or to retry dead letters. Each identity is {column: text}.
create or replace function outdex.republish(table_name text, identities jsonb) returns bigint language sql as $$
    with noted as (
        insert into outdex.outbox (hook, key)
        select hook, case cardinality(parts) when 1 then parts[1] else parts::text end
        from outdex.tables join outdex.captures using (id), jsonb_array_elements(identities) identity,
             lateral (select array(select identity->>part from unnest(outdex.texts(spec->'identity')) part)) p (parts)
        where name = table_name and array_position(parts, null) is null
        returning 1)
    select count(*) from noted
$$;

-- The changes whose transactions `present` sees and `previous` did not, in order, after a cursor.
--
-- "After the last id" would skip a transaction that commits late. The difference of two snapshots is exact: it is the
-- transactions that were open then and are not now, and those that began since. Both are ranges of the primary key
-- that hold no retired row, so a held snapshot does not slow this down.
create or replace function outdex.changes(previous pg_snapshot, present pg_snapshot, after_xid xid8, after_seq bigint,
                                          most int)
returns table (xid xid8, seq bigint, noted_at timestamptz, hook int, key text, place tid) language plpgsql stable as $$
declare
    late xid8;
    taken int;
begin
    for late in select open from pg_snapshot_xip(previous) open
                where open >= after_xid and pg_visible_in_snapshot(open, present) order by 1 loop
        return query select o.*, o.ctid from outdex.outbox o
            where o.xid = late and o.seq > case when late = after_xid then after_seq else 0 end
            order by o.seq limit most;
        get diagnostics taken = row_count;
        most := most - taken;
        exit when most = 0;
    end loop;
    if after_xid < pg_snapshot_xmax(previous) then
        after_xid := pg_snapshot_xmax(previous);
        after_seq := 0;
    end if;
    return query select o.*, o.ctid from outdex.outbox o
        where (o.xid, o.seq) > (after_xid, after_seq) and o.xid < pg_snapshot_xmax(present)
          and pg_visible_in_snapshot(o.xid, present)
        order by o.xid, o.seq limit most;
end $$;

-- One page of a cycle, which begins here if `present` is null. The first row describes the page, and each of the
-- others a hook. All but `keys` is text, since the relay takes the result in binary.
create or replace function outdex.poll(previous pg_snapshot, present pg_snapshot, after_xid xid8, after_seq bigint, most int)
returns table (hook text, keys text[], count text, moment text, everything text,
               snapshot text, last_xid text, last_seq text, generation text) language plpgsql as $$
begin
    present := coalesce(present, pg_current_snapshot());
    return query
    with page as (select * from outdex.changes(previous, present, after_xid, after_seq, most) with ordinality)
    select null, null::text[], coalesce(last.ordinality, 0)::text,
           (extract(epoch from statement_timestamp()) * 1000000)::bigint::text, null,
           present::text, last.xid::text, last.seq::text, i.generation::text
    from outdex.installation i left join page last on last.ordinality = (select count(*) from page)
    where i.part = 'source'
    union all
    select page.hook::text, array_agg(distinct key collate "C") filter (where key is not null), count(*)::text,
           (extract(epoch from case page.hook when 0 then max(noted_at) else min(noted_at) end) * 1000000)::bigint::text,
           bool_or(key is null)::text, null, null, null, null
    from page group by page.hook;
end $$;

-- Deletes one page of acknowledged changes, up to a cursor if one is given, but for those of the hook blocks `kept`.
-- Returns the page's last change, or nothing when there is no more.
create or replace function outdex.retire(epoch bigint, previous pg_snapshot, present pg_snapshot, after_xid xid8,
                                         after_seq bigint, upto_xid xid8, upto_seq bigint, kept int[], most int)
returns table (last_xid xid8, last_seq bigint) language plpgsql as $$
begin
    perform outdex.check_lease(epoch);
    return query
    with page as (
        select * from outdex.changes(previous, present, after_xid, after_seq, most) with ordinality
        where upto_xid is null or (xid, seq) <= (upto_xid, upto_seq)
    ), retired as (
        delete from outdex.outbox where ctid = any (array(select place from page where hook - hook % 100 <> all (kept)))
    )
    select xid, seq from page where ordinality = (select count(*) from page);
end $$;

-- Stops counting at `most`.
create or replace function outdex.pending(most bigint) returns bigint language sql stable set enable_seqscan = on as $$
    select count(*) from (select from outdex.outbox where hook <> 0 limit most) counted
$$;
