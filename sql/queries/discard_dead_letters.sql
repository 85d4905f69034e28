-- $1 is an index, and $2 a JSON list of {source, digest}. A build that is being loaded would bring its own back.
with discarded as (
    delete from outdex.parked p
    using outdex.copies c, json_to_recordset($2::json) chosen (source text, digest uuid)
    where c.index = $1::text and p.copy = c.id and p.source = chosen.source and p.digest = chosen.digest
    returning p.copy, p.source, p.version)
insert into outdex.discards as known select copy, source, max(version) from discarded group by 1, 2
on conflict (copy, source) do update set version = greatest(known.version, excluded.version)
