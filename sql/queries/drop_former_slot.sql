-- Runs on another host of a source's connection string. If that is a standby of the cluster $1, it drops our slot $2,
-- which is then left from its time as the primary. It gives 1 if that host has no such slot any more. A standby may not
-- have replayed our schema yet, so this uses none of our routines.
with found as (
    select slot_name, pg_is_in_recovery() and not active
                      and (select system_identifier::text from pg_control_system()) = $1 as is_former
    from pg_replication_slots where slot_name = $2 and database = current_database())
select (not exists (select from found where not is_former))::int
from (select count(pg_drop_replication_slot(slot_name)) from found where is_former) dropped
