-- What outdex.schema_stamp() gave when the objects were last found to be all there.
alter table outdex.inventory add stamp bigint;
