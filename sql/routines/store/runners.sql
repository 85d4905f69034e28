-- The store's half of outdex.grant_run(): the tables that a daemon writes with its own rights.
create or replace function outdex.grant_store_writes(runner name) returns void language plpgsql as $$
begin
    execute format('grant insert, update, delete on outdex.progress, outdex.tombstones, outdex.dead_letter_records, '
                   'outdex.build_errors, outdex.parked_keys to %I', runner);
    execute format('grant insert, update on outdex.discards, outdex.audits to %I', runner);
    execute format('grant insert on outdex.export_notes, outdex.key_notes, outdex.claims to %I', runner);
    perform outdex.grant_to_runners(outdex.table_of(c)) from outdex.builds c;
end $$;
