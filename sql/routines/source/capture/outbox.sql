-- Writing to the outbox, reading it by snapshot, and emptying it. The outbox's column `hook` holds the capture id, and
-- common/pg/constants.h says what its values mean. A null key means that rows changed which could not be named.
--
-- A row has one change, or is a run: then its `key` is the text of an array of keys that one statement has inserted.
-- The changes of a run are numbered consecutively after a multiple of RUN_SLOTS, and the row's `seq` is the number of
-- the last. So a cursor can stand in the middle of a run, and the run's length is known without reading its keys.

-- Has single rows published again, for a repair or to retry dead letters. Each of the `identities` is {column: text}.
create or replace function outdex.republish(table_name text, identities jsonb) returns bigint language sql as $$
    with noted as (
        insert into outdex.outbox (hook, key)
        select capture_id, case cardinality(parts) when 1 then parts[1] else parts::text end
        from outdex.tables, jsonb_array_elements(identities) identity,
             lateral (select array(select identity->>part from unnest((spec).identity) part)) p (parts)
        where name = table_name and array_position(parts, null) is null
        returning 1)
    select count(*) from noted
$$;

-- Has the relay send a mark for a table even if that is idle, because a build needs one.
create or replace function outdex.request_mark(table_name text) returns void language sql as $$
    insert into outdex.outbox (hook, key) select -capture_id, '0' from outdex.tables where name = table_name
$$;

-- The rows of the transactions that the snapshot `present` sees and `previous` did not, in order, after a cursor.
--
-- The obvious query, for all ids above the last one seen, would skip a transaction that commits late. The difference of
-- two snapshots is exact. It consists of the `late` transactions, which were open then and are not now, and of those
-- that began since. Both are ranges of the primary key. No deleted row lies in them, so the query stays fast while some
-- long transaction keeps the outbox from being vacuumed.
--
-- If `are_wanted`, it gives only the changes of the `tables`, and otherwise only those of all other tables. A table is
-- given by its first capture id. One in 61 of the unwanted changes comes too, so that the caller's cursor moves on, and
-- no single call has to step over a whole bulk load.
--
-- PostgreSQL inlines this function and the next into their callers, and so they have no search path of their own.
create or replace function outdex.outbox_rows(previous pg_snapshot, present pg_snapshot, after_xid xid8,
                                              after_seq bigint, late xid8[], most int, tables int[], are_wanted boolean)
returns table (xid xid8, seq bigint, noted_at timestamptz, capture_id int, key text, place tid)
language sql stable as $$
    (select o.* from unnest(late) l (xid), lateral (
         select xid, seq, noted_at, hook, key, ctid from outdex.outbox o
         where o.xid = l.xid and o.seq > case when l.xid = after_xid then after_seq else 0 end
           and ((abs(o.hook) / @CAPTURE_IDS_PER_TABLE@ * @CAPTURE_IDS_PER_TABLE@ = any (tables)) = are_wanted
                or o.seq % 61 = 0)
         order by o.seq limit most) o)
    union all
    (select xid, seq, noted_at, hook, key, ctid from outdex.outbox o
     where (o.xid, o.seq) > (greatest(after_xid, pg_snapshot_xmax(previous)),
                             case when after_xid < pg_snapshot_xmax(previous) then 0 else after_seq end)
       and o.xid < pg_snapshot_xmax(present)
       and ((abs(o.hook) / @CAPTURE_IDS_PER_TABLE@ * @CAPTURE_IDS_PER_TABLE@ = any (tables)) = are_wanted
            or o.seq % 61 = 0)
       and pg_visible_in_snapshot(o.xid, present)
     order by o.xid, o.seq limit most)
    limit most
$$;

-- The same, with a row for each change of a run.
create or replace function outdex.changes(previous pg_snapshot, present pg_snapshot, after_xid xid8, after_seq bigint,
                                          late xid8[], most int, tables int[], are_wanted boolean)
returns table (xid xid8, seq bigint, noted_at timestamptz, capture_id int, key text) language sql stable as $$
    select * from (
        select xid, generate_series(seq + 1 - @CHANGES_IN_ROW@, seq) as seq, noted_at, capture_id,
               unnest(case when seq < @FIRST_RUN_SEQ@ then array[key] else key::text[] end)
        from outdex.outbox_rows(previous, present, after_xid, after_seq, late, most, tables, are_wanted)) c
    where c.xid <> after_xid or c.seq > after_seq limit most
$$;

-- The transactions that were open in `previous` and are not in `present`, in order.
create or replace function outdex.late_commits(previous pg_snapshot, present pg_snapshot, after_xid xid8) returns xid8[]
language plpgsql immutable as $$
begin
    return array(select open from pg_snapshot_xip(previous) open
                 where open >= after_xid and pg_visible_in_snapshot(open, present) order by 1);
end $$;

-- One page of outdex.changes(). A null `present` begins a new cycle, with the present snapshot.
--
-- The first row describes the cycle: it has only `moment`, `snapshot` and `generation`. Each further row has the
-- changes of one capture id, and the place of the last of them. `lost_keys` is 'true' if a change had no key, and
-- 'wide' if keys of more than `widest` bytes were withheld. All but `keys` is text, since the relay takes the result in
-- binary.
create or replace function outdex.poll(previous pg_snapshot, present pg_snapshot, after_xid xid8, after_seq bigint,
                                       most int, tables int[], are_wanted boolean, widest int)
returns table (capture_id text, keys text[], count text, moment text, lost_keys text, last_xid text, last_seq text,
               snapshot text, generation text) language plpgsql
set enable_sort = off as $$  -- Grouping by hash keeps the order of the changes.
declare
    late xid8[];
begin
    present := coalesce(present, pg_current_snapshot());
    return query
    select null, null::text[], null, (extract(epoch from statement_timestamp()) * 1000000)::bigint::text, null, null,
           null, present::text, i.generation::text
    from outdex.installation i where i.part = 'source';
    if present::text = previous::text then
        return;
    end if;
    late := outdex.late_commits(previous, present, after_xid);
    return query
    select c.capture_id::text, array_agg(key) filter (where octet_length(key) <= widest), count(*)::text,
           (extract(epoch from case c.capture_id when @TOKEN_CAPTURE_ID@ then max(noted_at) else min(noted_at) end)
            * 1000000)::bigint::text,
           case when max(octet_length(key)) > widest then 'wide' else (count(key) < count(*))::text end,
           (array_agg(xid))[count(*)]::text, (array_agg(seq))[count(*)]::text, null, null
    from outdex.changes(previous, present, after_xid, after_seq, late, most, tables, are_wanted) c
    group by c.capture_id;
end $$;

-- How many changes that same page may have if their keys are to fit in `most_bytes`. It is at least one.
create or replace function outdex.page_size(previous pg_snapshot, present pg_snapshot, after_xid xid8, after_seq bigint,
                                            most int, tables int[], are_wanted boolean, most_bytes int)
returns bigint language plpgsql as $$
declare
    late xid8[] := outdex.late_commits(previous, present, after_xid);
begin
    return (select greatest(count(*), 1) from (
        select coalesce(sum(octet_length(key)) over (rows unbounded preceding), 0)
        from outdex.changes(previous, present, after_xid, after_seq, late, most, tables, are_wanted)) c (bytes)
        where bytes <= most_bytes);
end $$;

-- Deletes one page of outdex.outbox_rows(), up to the cursor `upto` if that is given. Returns the place of the page's
-- last row, or no row when there are no more.
create or replace function outdex.delete_changes(epoch bigint, previous pg_snapshot, present pg_snapshot,
                                                 after_xid xid8, after_seq bigint, upto_xid xid8, upto_seq bigint,
                                                 tables int[], most int, are_wanted boolean)
returns table (last_xid xid8, last_seq bigint) language plpgsql as $$
declare
    late xid8[] := outdex.late_commits(previous, present, after_xid);
    places tid[];
begin
    perform outdex.check_lease('relay', epoch);
    select array_agg(place) filter (
               where (abs(capture_id) / @CAPTURE_IDS_PER_TABLE@ * @CAPTURE_IDS_PER_TABLE@ = any (tables)) = are_wanted),
           (array_agg(xid))[count(*)], (array_agg(seq))[count(*)]
    into places, last_xid, last_seq
    from outdex.outbox_rows(previous, present, after_xid, after_seq, late, most, tables, are_wanted)
    where upto_xid is null or (xid, seq) <= (upto_xid, upto_seq);
    if last_xid is not null then
        delete from outdex.outbox where ctid = any (places);
        return next;
    end if;
end $$;

-- Deletes the changes whose keys have no form in UTF-8, since those would fail every poll. Full refills replace them.
create or replace function outdex.drop_untranslatable() returns void language plpgsql as $$
declare
    change record;
begin
    for change in select ctid as place, hook, key from outdex.outbox where key ~ '[^[:ascii:]]' loop
        begin
            perform convert_to(change.key, 'UTF8');
        exception when data_exception then
            delete from outdex.outbox where ctid = change.place;
            perform outdex.request_refill(id, 'a key has no form in UTF-8') from outdex.tables
            where capture_id = change.hook - change.hook % @CAPTURE_IDS_PER_TABLE@;
        end;
    end loop;
end $$;

-- The number of changes in the outbox. It stops counting after `most` rows.
create or replace function outdex.pending(most bigint) returns bigint language sql stable set enable_seqscan = on as $$
    select coalesce(sum(@CHANGES_IN_ROW@), 0)::bigint
    from (select seq from outdex.outbox where hook > @TOKEN_CAPTURE_ID@ limit most) counted
$$;
