-- The changes in the outbox and the spool: counted up to a bound, and beyond it taken from the statistics.
-- An outbox keeps the pages of its largest backlog, so a big one is read through its key, which skips the empty ones.
with counted as materialized (
    select most, case when pg_relation_size('outdex.outbox') <= 16 << 20 then outdex.pending(most)
                      else (select count(*) from (select from outdex.outbox where hook > @TOKEN_CAPTURE_ID@
                                                  order by xid, seq limit most) first) end as pending
    from (values (100000)) bound (most))
select json_build_object(
    'pending', case when pending < most then pending
                    else greatest(pending, pg_stat_get_live_tuples('outdex.outbox'::regclass)) end
               + (select coalesce(sum(changes), 0) from outdex.spool),
    'is_estimate', pending >= most)
from counted
