-- 1 if a daemon holds this source's lease or stands by for it. Behind a pooler, only the lease itself shows that.
select (pid is null and renewed_at > now() - interval '@LEASE_SECONDS@ s' or exists (
    select from pg_stat_activity where datname = current_database() and application_name = 'outdex keeper'))::int
from outdex.lease
