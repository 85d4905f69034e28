-- Judges tokens by a build's marks. shared/token_parts.sql has a token's form. Reads the views.

-- One row for each of the tokens whose source feeds the build.
--
-- A token `is_covered` if the build has all that the token stands for, in every lane:
--
--   - A token with a writer needs a snapshot that sees that transaction. The snapshot must also be no older than the
--     token's moment, since transaction ids are used again after a restore.
--   - A token with no writer needs a snapshot that was taken after its moment.
--   - A token from another lineage than the mark's counts only if it is older than the mark's lineage. A later one is
--     from a primary that went on writing after its standby was promoted.
--   - If `minds_left_out`, a token that may have written to a left-out tenant is judged by the last snapshot that
--     spoke for all tenants.
--
-- A token `is_lost` if a much later snapshot does not list its transaction as open. If it is not covered by then, a
-- restore or a failover has lost the transaction. A snapshot lists an open transaction only once a later one has ended,
-- and the relay ends a transaction whenever it takes versions. Ten seconds of versions are far more than that needs. A
-- token from a lineage that the build has not seen yet may be from the next primary, and so is not lost.
create or replace function outdex.judge_tokens(build_id int, tokens text[], minds_left_out boolean)
returns table (token text, is_covered boolean, is_lost boolean) language plpgsql stable
set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
begin
    return query
    with given as materialized (select t.token, p.* from unnest(tokens) t (token), outdex.parse_token(t.token) p),
    lane as materialized (
        select source, outdex.token_digest(lineage) as lineage, coalesce(lineage_since, 0) as lineage_since, lineages,
               left_out, snapshot::pg_snapshot, as_of, complete_to, whole_snapshot::pg_snapshot, whole_as_of, whole_time
        from outdex.marks join outdex.build_sources using (build, source)
        where build = build_id and source = any (array(select distinct source from given)))
    select given.token,
           bool_and(coalesce(
               (issuer <> lineage and moment >= lineage_since) is not true
               and seen.snapshot is not null
               and case when writer is null then seen.as_of >= moment
                        else greatest(seen.as_of, seen.time) >= moment
                             and pg_visible_in_snapshot(writer, seen.snapshot) end,
               false)),
           min(lineage) is not distinct from max(lineage) and bool_and(coalesce(
               (issuer = lineage or issuer = any (lineages) or moment < lineage_since)
               and seen.as_of >= greatest(moment + 10000000, lineage_since)
               and (writer >= pg_snapshot_xmax(seen.snapshot) or pg_visible_in_snapshot(writer, seen.snapshot)),
               false))
    from given join lane m using (source),
         lateral (select case when left_out is null or not minds_left_out then false
                              when written is null then true
                              else exists (select from jsonb_object_keys(left_out) tenant
                                           where outdex.token_digest(tenant) = any (written)) end
                  offset 0) l (needs_whole),
         lateral (select whole_snapshot, whole_as_of, whole_time where needs_whole
                  union all
                  select m.snapshot, m.as_of, complete_to where not needs_whole) seen (snapshot, as_of, "time")
    group by given.token;
end $$;

-- Null if the token's source is not one of the build's.
create or replace function outdex.covers_token(build_id int, token text, minds_left_out boolean) returns boolean
language plpgsql stable as $$
begin
    return (select is_covered from outdex.judge_tokens(build_id, array[covers_token.token], minds_left_out));
end $$;
