-- The address of a table that outdex must neither empty nor wait for; see outdex.abandon_export().
alter table outdex.exports add abandoned text;

-- Keys with letters that are not Latin have a shorter form. A pass over all entries replaces their entities.
insert into outdex.export_notes (export) select id from outdex.exports;
