-- A store's indexes, as {name: {definition, first_store, export_owner, sources, has_readers, has_enum_keys,
-- has_further_indexes, roles_to_review}}. The definition is the live build's. `roles_to_review` is null unless the
-- grants on the table have yet to be reviewed.
select pg_catalog.json_object_agg(c.index, pg_catalog.json_build_object(
    'definition', definition, 'first_store', coalesce(e.stores[1], definition->'stores'->>0), 'export_owner', e.owner,
    'sources', array(select distinct source from outdex.build_sources join outdex.builds other on id = build
                     where other.index = c.index and not retired order by 1),
    'has_readers', exists (select from outdex.reader_grants r where r.index = c.index),
    'has_enum_keys', exists (select from outdex.enum_keys k where k.index = c.index),
    'has_further_indexes', exists (select from outdex.further_indexes f where f.index = c.index),
    'roles_to_review', (select outdex.roles_to_review(r.index) from outdex.access_reviews r
                        where r.index = c.index)
) order by c.index)
from outdex.builds c left join outdex.exports e on e.index = c.index where live
