-- Recognises the tables whose rows Citus or TimescaleDB keep elsewhere. Writes to those rows need not fire the table's
-- triggers, and are not in the WAL under its name. Reads the extensions' catalogs, where they exist.

-- Which of the relations are such tables, or chunks of one, and why capture cannot follow them.
create or replace function outdex.extension_tables(relations oid[]) returns table (relation oid, obstacle text)
language plpgsql stable as $$
begin
    if has_table_privilege(to_regclass('pg_catalog.pg_dist_partition'), 'select') then
        return query
        select logicalrelid::oid, E'is managed by Citus, which keeps its rows in shards that outdex cannot follow.\n'
                                  'Index a table that is not distributed'
        from pg_catalog.pg_dist_partition where logicalrelid::oid = any (relations);
    end if;
    if has_schema_privilege(to_regnamespace('_timescaledb_catalog'), 'usage') is not true then
        return;
    elsif has_table_privilege(to_regclass('_timescaledb_catalog.hypertable'), 'select') then
        return query
        select member, E'is a TimescaleDB hypertable, or a chunk of one, whose rows can be compressed or dropped '
                       'unseen.\nIndex an ordinary table'
        from _timescaledb_catalog.hypertable h, outdex.table_in(h.schema_name::text, h.table_name::text) root,
             lateral (select root union all select inhrelid from pg_inherits where inhparent = root) m (member)
        where member = any (relations);
    end if;
end $$;
