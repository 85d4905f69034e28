-- Keeps the deletes of a `vanished` refill from being lost with a Kafka transaction. Touches outdex.refill_keys.
--
-- Only the indexes can name the rows that are gone, and an index applies a delete before its transaction commits. After
-- an abort, the topic would keep the row and nothing could name it. So the relay stores the keys before it publishes
-- their deletes. outdex.advance_refill() forgets the keys once the deletes are committed.
--
-- A refill that has not begun may have stored keys too: those of a tenant's changes that the relay could not read. They
-- are published when the refill begins, so that they wait for earlier scans as its other deletes do.

create or replace function outdex.keep_vanished_keys(vanished text[], the_refill bigint) returns void language plpgsql
security definer set search_path = pg_catalog, pg_temp as $$
begin
    insert into outdex.refill_keys
    select number, (select coalesce(max(page) + 1, 0) from outdex.refill_keys where refill = the_refill), vanished
    from outdex.refills where number = the_refill and kind = 'vanished' and vanished <> '{}' for key share;
end $$;

-- Turns stored keys into refills of the kind `keys`. outdex.begin_refill() calls it for the refill that begins. A new
-- leader calls it with no number, for all refills that the last leader had begun.
create or replace function outdex.republish_vanished_keys(the_refill bigint default null) returns void language plpgsql
security definer set search_path = pg_catalog, pg_temp as $$
declare
    interrupted record;
begin
    for interrupted in
        select number, table_id from outdex.refills
        where kind = 'vanished' and first_version is not null and (number = the_refill or the_refill is null)
          and exists (select from outdex.refill_keys where refill = number)
        order by table_id
    loop
        execute outdex.keys_insertion('select unnest(keys) from outdex.refill_keys where refill = $1')
        using interrupted.number,
              outdex.request_refill(interrupted.table_id, 'their deletes may not have been committed', 'keys');
        delete from outdex.refill_keys where refill = interrupted.number;
    end loop;
end $$;
