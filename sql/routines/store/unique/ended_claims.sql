-- Telling which claims are no longer alive, and deleting them. Touches outdex.claims, outdex.parked_keys and
-- outdex.build_sources.

-- The tokens whose claims have ended: the build covers them, their source has lost them, or it no longer feeds the
-- build. It skips nulls.
create or replace function outdex.ended_tokens(build_id int, tokens text[]) returns text[]
language plpgsql stable as $$
begin
    tokens := array_remove(tokens, null);
    return array(select unnest(tokens)
                 except
                 select token from outdex.judge_tokens(build_id, tokens, true) where not (is_covered or is_lost));
end $$;

-- Maintenance calls this every few seconds. outdex.claim() judges each claim that it meets, so this only frees room.
create or replace function outdex.purge_claims() returns void language plpgsql security definer
set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
declare
    build_id int;
    ended text[];
begin
    for build_id in select id from outdex.builds c
                    where definition ? 'unique' or exists (select from outdex.claims where build = c.id offset 0) loop
        update outdex.build_sources s set lineages = lineages || seen
        from (select distinct source, outdex.token_digest(lineage) from outdex.marks
              where build = build_id and lineage is not null) m (source, seen)
        where (s.build, s.source) = (build_id, m.source) and seen <> all (lineages);
        ended := outdex.ended_tokens(
            build_id, array(select distinct token from outdex.claims where build = build_id limit 100000));
        -- "Is true" makes the planner use one hash lookup for each row.
        delete from outdex.claims where ctid = any (array(
            select ctid from outdex.claims where build = build_id and (token in (select unnest(ended))) is true
            for update skip locked));
        delete from outdex.parked_keys p where build = build_id and digest is null and not outdex.holds_key(p);
    end loop;
end $$;
