-- An index's definition, in the column `definition` of outdex.builds.
--
-- It stays one jsonb value, because `apply` hands it from the sources to the stores, and compares whole definitions to
-- decide on a rebuild. This is its shape. store/definitions.sql reads the lists as rows of the types below, and
-- common/record/definition.h is the same in C.
--
--   name              the index's name in the file
--   table             the source table, as schema.name
--   alias             the name under which the file's SQL sees a source row
--   schema, relation  where the live index table is
--   stores            [name]: all stores of the index. The first keeps its audit and its export
--   topic, partitions the Kafka topic; both are absent with no broker
--   hash_partitions   the number of partitions of the index table; absent if it is not partitioned
--   identity          [column name]
--   inputs            [{name, type, collation?, source_collation?}]: the published columns that the index reads. The
--                     identity's columns come first, in their order
--   compute           [{name, sql, type, collation?, is_set}]: the columns that the store works out from the inputs
--   where             the SQL of the index's condition, or null
--   columns           [{name, type, collation?}]: the index table's columns, without _source and _version
--   key               [{name, descending}]
--   unique            true, or absent
--   is_leftover       present only in a build that was adopted; see store/leftovers.sql

-- One of `inputs` or of `columns`. Each `place` counts from 1, and each `type` is a name that the store knows.
create type outdex.index_column as (place int, name text, type text, collation_name text);
-- One of `key`, with the type that it has in `columns`.
create type outdex.key_column as (place int, name text, type text, is_descending boolean);
-- One of `compute`. If it `is_set`, its SQL returns a set, and a row gets one entry for each member.
create type outdex.computed_column as (place int, name text, type text, collation_name text, sql text, is_set boolean);
