-- Whether an index of this source's own could do the work of the definition $1: one entry for a row, from the row alone.
-- On a partitioned table, a lookup would have to ask each partition's.
select to_json(exists (
    select from outdex.tables join pg_class c on c.oid = outdex.relation_of(spec)
    where name = $1::jsonb->>'table' and not jsonb_path_exists($1::jsonb, '$.compute[*] ? (@.is_set == true)')
      and not spec->'derive' ?| outdex.texts(jsonb_path_query_array($1::jsonb, '$.inputs[*].name'))
      and relkind = 'r'))
