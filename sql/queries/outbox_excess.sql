-- If the outbox has more than $1 changes, this gives a snapshot, and the first capture ids of the tables that may keep
-- their changes. Those are the tables with the fewest, as long as they have no more than half of $1 together.
select pg_current_snapshot() as snapshot, array(
    select capture_id from (
        select capture_id, sum(coalesce(changes, 0)) over (order by coalesce(changes, 0), capture_id) as together
        from outdex.tables left join (
            select hook - hook % @CAPTURE_IDS_PER_TABLE@, sum(@CHANGES_IN_ROW@) from outdex.outbox where hook > 0
            group by 1
        ) c (capture_id, changes) using (capture_id)
    ) ranked where together <= $1::bigint / 2) as kept
where outdex.pending($1::bigint + 1) > $1
