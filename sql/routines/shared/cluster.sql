-- Which cluster this is. A managed service may forbid the functions that tell, and each service does so with an error
-- of its own, so any error counts as a refusal.

-- The system identifier, or null if the server refuses.
create or replace function outdex.cluster_id() returns text language plpgsql as $$
begin
    return (pg_control_system()).system_identifier::text;
exception when others then
    return null;
end $$;

-- The timeline as a WAL file's name has it. Null if the server refuses, as a standby does.
create or replace function outdex.timeline() returns text language plpgsql as $$
begin
    return left(pg_walfile_name(pg_current_wal_lsn()), 8);
exception when others then
    return null;
end $$;
