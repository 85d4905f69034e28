-- $1 is an index, and $2 a JSON list of {source, digest}. A build that is being loaded would bring its own back.
delete from outdex.parked p
using outdex.copies c, json_to_recordset($2::json) chosen (source text, digest uuid)
where c.index = $1::text and p.copy = c.id and p.source = chosen.source and p.digest = chosen.digest
