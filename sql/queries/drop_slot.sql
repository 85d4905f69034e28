-- Drops this database's replication slot, after ending the WAL sender that reads it. It relies on none of our routines.
select pg_drop_replication_slot(slot_name)
from pg_replication_slots, lateral (select pg_terminate_backend(active_pid, 5000) offset 0) ended (has_ended)
where slot_name = (select 'outdex_' || oid from pg_database where datname = current_database()) and has_ended is not false
