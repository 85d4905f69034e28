-- If the outbox has more than $1 changes: a snapshot, and the first capture ids of the tables that may keep theirs.
-- Those are the ones with the fewest, as long as they have no more than half of $1 together.
select pg_current_snapshot() as snapshot, array(
    select hook from (
        select hook, sum(coalesce(changes, 0)) over (order by coalesce(changes, 0), hook) as together
        from outdex.captures left join (
            select hook - hook % @CAPTURE_IDS_PER_TABLE@, count(*) from outdex.outbox where hook > 0 group by 1) c (hook, changes) using (hook)
    ) ranked where together <= $1::bigint / 2) as kept
where outdex.pending($1::bigint + 1) > $1
