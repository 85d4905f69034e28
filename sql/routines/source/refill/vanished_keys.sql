-- Keeps the deletes of a `vanished` refill from being lost with a Kafka transaction. Touches outdex.refill_keys.
--
-- Only the indexes can name the rows that are gone, and an index applies a delete before its transaction commits. After
-- an abort, the topic would keep the row and nothing could name it. So the relay stores the keys before it publishes
-- their deletes. outdex.advance_refill() forgets the keys once the deletes are committed.

create or replace function outdex.keep_vanished_keys(vanished text[], the_refill bigint) returns void language plpgsql
security definer set search_path = pg_catalog, pg_temp as $$
begin
    insert into outdex.refill_keys
    select number, (select coalesce(max(page) + 1, 0) from outdex.refill_keys where refill = the_refill), vanished
    from outdex.refills where number = the_refill and kind = 'vanished' and vanished <> '{}' for key share;
end $$;

-- A new leader calls this. The keys that the last leader left become refills of the kind `keys`.
create or replace function outdex.republish_vanished_keys() returns void language plpgsql
security definer set search_path = pg_catalog, pg_temp as $$
declare
    interrupted record;
begin
    for interrupted in
        select number, table_id from outdex.refills
        where kind = 'vanished' and exists (select from outdex.refill_keys where refill = number) order by table_id
    loop
        execute outdex.keys_insertion('select unnest(keys) from outdex.refill_keys where refill = $1')
        using interrupted.number,
              outdex.request_refill(interrupted.table_id, 'their deletes may not have been committed', 'keys');
        delete from outdex.refill_keys where refill = interrupted.number;
    end loop;
end $$;
