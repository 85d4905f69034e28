-- Follows a table through changes to the catalogs: brings its layout and its triggers up to date, and requests the
-- refills that make up for what capture has missed. Touches outdex.tables and the triggers.

-- The relay calls this when a table's fingerprint differs, and with `has_lost_keys` when a trigger could not name the
-- row that changed. If the change takes a full refill, it returns the cause for the log.
create or replace function outdex.follow_table(the_table int, has_lost_keys boolean default false) returns text
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    known outdex.tables;
    present outdex.fingerprint;
    changed text[];
    cause text;
    must_drop_triggers boolean;
begin
    select * into known from outdex.tables where id = the_table for no key update;
    if not found then
        return null;
    end if;
    -- A statement trigger that is no longer safe gives way to a row trigger, with no refill. The locks come before the
    -- fingerprint is taken, or a migration could slip in between.
    must_drop_triggers := not outdex.allows_statement_triggers() and not (known.spec).has_tenants and exists (
        select from outdex.existing_triggers(the_table) where starts_with(name, 'outdex_inserted_'));
    perform outdex.lock_for_triggers(the_table, outdex.trigger_captures(known.layout)) where must_drop_triggers;
    present := outdex.take_fingerprint(the_table, known.spec, known.layout, outdex.history());
    changed := outdex.changed_kinds(known.fingerprint, present, (known.layout).captures);
    cause := outdex.describe_change(changed, has_lost_keys);
    perform outdex.check_whole() where has_lost_keys or present <> known.fingerprint;
    if 'history' = any (changed) then
        -- Changes that were restored from another cluster may have transaction ids that this one has yet to reach.
        delete from outdex.outbox where xid >= pg_snapshot_xmax(pg_current_snapshot());
    end if;

    if (known.spec).has_tenants and has_lost_keys then
        perform outdex.adopt_layout(the_table, known.layout, cause, takes_new_ids => true);
    elsif (known.spec).has_tenants then
        perform outdex.check_parse_trees('source') where 'history' = any (changed);  -- It may be a newer server.
        perform outdex.request_refill(the_table, cause) where cause is not null;
        if present <> known.fingerprint then
            known.layout := outdex.with_names(known.spec, known.layout, '{}');
            update outdex.tables set layout = known.layout, fingerprint = case
                when (layout).names = (known.layout).names then present
                else outdex.take_fingerprint(the_table, known.spec, known.layout, present.history) end
            where id = the_table;
            perform outdex.bump_generation('source');
        end if;
        perform outdex.survey_tenants(the_table);
    elsif has_lost_keys or outdex.needs_inspection(known, present, changed) then
        cause := outdex.inspect_again(known, has_lost_keys);
    elsif present <> known.fingerprint then
        if cause is not null then
            perform outdex.request_refill(the_table, cause);
        else
            cause := outdex.follow_partitions(known, present);
        end if;
        update outdex.tables set fingerprint = present where id = the_table;
        perform outdex.note_partitions(the_table, known.layout, present), outdex.bump_generation('source');
        perform outdex.adopt_layout(the_table, known.layout) where must_drop_triggers;
    end if;
    return cause;
end $$;

-- The cause of a full refill, given the result of outdex.changed_kinds(). Null if none is needed.
create or replace function outdex.describe_change(changed text[], has_lost_keys boolean) returns text
language sql immutable as $$
    select case when has_lost_keys then 'a trigger met a changed column, or a row too wide to note'
                when 'history' = any (changed) then 'the source was restored or promoted'
                when changed = '{outbox}' then 'the outbox was truncated, rewritten or given away'
                when changed = '{parent}' then 'it was attached as a partition, or all its columns were altered'
                when changed = '{values}' then 'a migration rewrote its values'
                when changed <> '{}' then 'its catalog entries changed: ' || array_to_string(changed, ', ') end
$$;

-- Whether the table's layout may be out of date. Some changes alter rows but never the layout.
create or replace function outdex.needs_inspection(known outdex.tables, present outdex.fingerprint, changed text[])
returns boolean language sql stable as $$
    select not changed <@ '{values, history, label, outbox}'
        or (known.layout).definitions
           is distinct from outdex.definitions_digest((known.layout).names, (known.layout).schemas)
        or case when (known.layout).problem is not null then present <> known.fingerprint
                else outdex.has_obstacle_to_capture(known.spec, known.layout) end
$$;

-- Works out the table's layout anew, and adopts it. Unless columns have only been renamed, it requests a full refill,
-- and returns the cause if it can tell one.
create or replace function outdex.inspect_again(known outdex.tables, has_lost_keys boolean) returns text
language plpgsql as $$
declare
    inspected outdex.layout;
    present outdex.fingerprint;
    changed text[];
    cause text;
    keeps_triggers boolean;
begin
    perform outdex.give_way_to_restore();
    perform outdex.check_parse_trees('source') where (known.fingerprint).history <> outdex.history();
    inspected := outdex.inspect_table(known.spec);
    -- The inspection may have waited for a migration, so the fingerprint is taken again.
    present := outdex.take_fingerprint(known.id, known.spec, known.layout, outdex.history());
    if not has_lost_keys and outdex.is_mere_rename(known.spec, known.fingerprint, present, known.layout, inspected) then
        perform outdex.adopt_layout(known.id, inspected, functions_only => true);
        -- No refill follows, so the stored fingerprint must not vouch for anything that has happened since.
        update outdex.tables set fingerprint = present where id = known.id;
        return null;
    end if;
    changed := outdex.changed_kinds(known.fingerprint, present, (known.layout).captures);
    cause := outdex.describe_change(changed, has_lost_keys);
    keeps_triggers := not has_lost_keys
                      and changed <@ '{column, values, key, expression, label, outbox, function, operator, view, '
                                     'configuration, dictionary, trace, column name}'
                      and outdex.triggers_still_serve(known, inspected);
    perform outdex.adopt_layout(known.id, inspected, coalesce(cause, 'its catalog entries changed'),
                                takes_new_ids => not keeps_triggers, functions_only => keeps_triggers);
    return cause;
end $$;

-- Whether the triggers that were written for the known layout note all that a new layout needs, in a form that it can
-- read. They do if they compare the same columns, and the columns in their keys have at most been widened.
create or replace function outdex.triggers_still_serve(known outdex.tables, new_layout outdex.layout) returns boolean
language sql stable as $$
    select coalesce(bool_and(
        (o.relation, o.noted) is not distinct from (n.relation, n.noted) and o.compared @> n.compared and not exists (
            select from pg_attribute
            left join unnest((known.fingerprint).columns) was
                on (was.relation, was.number, was.name) = (attrelid, attnum, attname::text)
            where attrelid = n.relation and attname = any (n.compared)
              and (was.name is null or attname = any (n.noted) and not outdex.type_fits(
                       format_type(was.type, was.modifier), format_type(atttypid, atttypmod), true)))), false)
    from unnest((known.layout).captures) o full join unnest(new_layout.captures) n using (position)
$$;

-- Stores a table's new layout, writes its triggers or routes, and returns the statements that it ran.
--   refill_cause    unless it is null, a full refill is requested
--   takes_new_ids   the table gets new capture ids. The relay then ignores its changes that are still in the outbox,
--                   whose keys may be in an old form. This needs a refill
--   functions_only  see outdex.trigger_statements()
create or replace function outdex.adopt_layout(the_table int, new_layout outdex.layout, refill_cause text default null,
                                               takes_new_ids boolean default false,
                                               functions_only boolean default false)
returns text[] language plpgsql as $$
declare
    known outdex.tables := (select t from outdex.tables t where id = the_table);
    keeps_triggers boolean := functions_only and (known.layout).is_wal = new_layout.is_wal;
    adopted outdex.tables;
    statements text[];
    earlier outdex.fingerprint;
    present outdex.fingerprint;
begin
    update outdex.tables
    set layout = new_layout, capture_id = case when takes_new_ids then nextval('outdex.capture_ids') else capture_id end
    where id = the_table returning * into adopted;

    if (adopted.spec).has_tenants then
        update outdex.tenants set due_since = coalesce(due_since, now()) where table_id = the_table;
        perform outdex.survey_tenants(the_table);
    else
        delete from outdex.tenants where table_id = the_table;
    end if;
    if refill_cause is null then
        perform outdex.bump_generation('source');
    elsif outdex.reads_alike(known.layout, new_layout) then
        perform outdex.request_refill(the_table, refill_cause), outdex.bump_generation('source');
    else
        perform outdex.replace_refills(the_table, refill_cause);
    end if;

    if (adopted.spec).has_tenants then
        statements := coalesce(outdex.follow_due_tenant(the_table), '{}');  -- The others follow, one by one.
    else
        -- Noting many partitions is slow. So it is done before the triggers' locks hold up the table's writers, and is
        -- repeated below only if the partitions have changed in between.
        if new_layout.has_partitions and not outdex.is_dry_run() then
            earlier := outdex.take_fingerprint(the_table, adopted.spec, new_layout, null);
            perform outdex.note_partitions(the_table, new_layout, earlier);
        end if;
        statements := outdex.install_captures(the_table, adopted.capture_id, new_layout, keeps_triggers);
    end if;

    present := outdex.take_fingerprint(the_table, adopted.spec, new_layout, outdex.history());
    if not (adopted.spec).has_tenants then
        perform outdex.require_current(adopted.spec, new_layout),
                outdex.require_nothing_missed(known, new_layout, present, keeps_triggers, refill_cause is not null);
    end if;
    update outdex.tables set fingerprint = present where id = the_table;
    if not outdex.is_dry_run() and earlier.files is distinct from present.files then
        perform outdex.note_partitions(the_table, new_layout, present);
    end if;
    return statements;
end $$;

-- Whether a refill that is running under one layout can go on under the other: both must scan the same keys in the same
-- order, and publish the same columns.
create or replace function outdex.reads_alike(one outdex.layout, other outdex.layout) returns boolean
language sql immutable as $$
    select coalesce((one.queries).next_page_sql = (other.queries).next_page_sql, false)
       and array(select row(name, type, collation_name) from unnest(one.columns) where type is not null)
         = array(select row(name, type, collation_name) from unnest(other.columns) where type is not null)
$$;
