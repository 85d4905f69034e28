-- A store's indexes: name -> {definition, export_owner, sources}. The definition is the live build's.
select pg_catalog.json_object_agg(index, pg_catalog.json_build_object(
    'definition', definition, 'export_owner', (select owner from outdex.exports e where e.index = c.index),
    'sources', array(select distinct source from outdex.feeds join outdex.copies other on id = copy
                     where other.index = c.index and not retired order by 1)) order by index)
from outdex.copies c where live
