-- A source's clock, and whether a relay leads it, by the rule of outdex.take_lease().
select json_build_object(
    'relayed', renewed_at between clock_timestamp() - interval '@LEASE_SECONDS@ s'
                          and clock_timestamp() + interval '@LEASE_SECONDS@ s'
               and (pid is null or exists (select from pg_stat_get_activity(pid))),
    'tables', array(select name from outdex.tables order by name),
    'now', (extract(epoch from clock_timestamp()) * 1000000)::bigint)
from outdex.lease
