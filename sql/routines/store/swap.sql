-- Puts a loaded next build in the live build's place. Start reading at outdex.swap().
--
-- Usually the new table takes the old table's name, and the grants, views, comment, indexes and check constraints that
-- users have added move to it. Where something cannot move, the rows are copied into the old table instead.

create or replace function outdex.views_on(target regclass) returns setof pg_class language sql stable as $$
    select * from pg_class where oid in (
        select ev_class from pg_depend join pg_rewrite r on classid = 'pg_rewrite'::regclass and r.oid = objid
        where refclassid = 'pg_class'::regclass and refobjid = target and ev_class <> target)
$$;

create or replace function outdex.is_own_index(name name) returns boolean language sql immutable as $$
    select name ~ '^_outdex_\d+_(key$|identity$|also_)'
$$;

-- The indexes and check constraints that users have added to the table `old`, each with the statement that gives it to
-- the table `new`, which is that of the build `build_id`.
create or replace function outdex.additions_to(old regclass, new text, build_id int)
returns table (addition text, statement text) language sql stable as $$
    select format('the index %s', relname),
           format('create %s index if not exists %I on %s %s', case when indisunique then 'unique' end,
                  format('_outdex_%s_for_%s', build_id, indexrelid), new,
                  substr(text, strpos(text, old::text || ' USING ') + length(old::text)))
    from pg_index join pg_class c on c.oid = indexrelid, pg_get_indexdef(indexrelid) text
    where indrelid = old and indisvalid and not outdex.is_own_index(relname)
    union all
    select format('the constraint %s', conname),
           format('alter table %s add constraint %I %s not valid', new, conname,
                  regexp_replace(pg_get_constraintdef(oid), ' NOT VALID$', ''))
    from pg_constraint where conrelid = old and contype = 'c'
$$;

-- Describes something that is attached to the table and cannot be moved to another table, or gives null.
create or replace function outdex.anchor_of(target regclass) returns text language sql stable as $$
    select min(anchor) from (
        select format('the view %s', oid::regclass) from outdex.views_on(target)
        where relkind <> 'v' or not pg_has_role(relowner, 'usage')
        union all
        select pg_describe_object(classid, objid, 0) from pg_depend
        where refclassid = 'pg_class'::regclass and refobjid = target
          and classid = any ('{pg_policy, pg_trigger, pg_publication_rel, pg_proc}'::regclass[])
        union all
        select pg_describe_object(classid, objid, 0) from pg_depend join pg_class c on c.oid = target
        where refclassid = 'pg_type'::regclass and refobjid = reltype and deptype = 'n'
        union all
        select format('the foreign key %s', conname) from pg_constraint where confrelid = target
        union all
        select format('the exclusion constraint %s', conname) from pg_constraint
        where conrelid = target and contype = 'x'
        union all
        select format('the index %s on one partition', relname)
        from pg_inherits join pg_index on indrelid = inhrelid join pg_class c on c.oid = indexrelid
        where inhparent = target and not relispartition and not outdex.is_own_index(relname)
        union all
        select 'row-level security' from pg_class where oid = target and relrowsecurity) a (anchor)
$$;

create or replace function outdex.has_same_shape(one jsonb, other jsonb) returns boolean language sql immutable as $$
    select (one->'columns', one->'key', one->'identity', one->'hash_partitions')
        is not distinct from (other->'columns', other->'key', other->'identity', other->'hash_partitions')
$$;

-- Refuses a new definition that needs a new table, if something that is attached to the live table could not move
-- there.
create or replace function outdex.check_replaceable(serving outdex.builds, wanted jsonb, line anyelement) returns void
language plpgsql as $$
declare
    target regclass := to_regclass(outdex.table_of(serving));
    obstacle text := coalesce(outdex.anchor_of(target), (
        select min(format('the view %s, which reads its column "%s",', ev_class::regclass, attname))
        from pg_depend join pg_rewrite r on classid = 'pg_rewrite'::regclass and r.oid = objid
        join pg_attribute on attrelid = target and attnum = refobjsubid
        where refclassid = 'pg_class'::regclass and refobjid = target and attname not in ('_source', '_version')
          and attname not in (select name from outdex.columns_of(wanted))));
begin
    if outdex.has_same_shape(serving.definition, wanted) then
        return;
    end if;
    perform outdex.refuse(line, format('%s cannot follow index %s to its new shape', obstacle, serving.index),
                          'Drop it, apply again, and make it anew once the index is ready')
    where obstacle is not null;
    perform outdex.refuse(
        line, format('%s, which was added by hand, cannot follow index %s to its new shape: %s', addition,
                     serving.index, objection), 'Drop it and apply again, or keep the columns that it uses')
    from outdex.additions_to(target, 'outdex.probe', 0), outdex.objection_in_table(wanted, statement) objection
    where objection is not null;
end $$;

-- Gives a build what users have added to the live build. Whatever does not fit the columns is left out here, and
-- outdex.check_replaceable() then holds up the swap.
create or replace function outdex.carry_additions(serving outdex.builds, fresh outdex.builds) returns void
language plpgsql as $$
declare
    statement text;
begin
    for statement in select a.statement
                     from outdex.additions_to(to_regclass(outdex.table_of(serving)), outdex.table_of(fresh), fresh.id) a
    loop
        begin
            execute statement;
        exception when undefined_column or undefined_function or datatype_mismatch or duplicate_object then
            null;
        end;
    end loop;
end $$;

-- The statements that give `new` the grants and comment of `old`, and no others.
create or replace function outdex.grant_statements(old regclass, new regclass) returns text[] language sql stable as $$
    select format('select outdex.revoke_all(%L::regclass)', new::oid)
        || array(select outdex.grant_statement(new::text, column_name, grantee, privilege, is_grantable)
                 from outdex.grants_on(old)
                 where column_name is null or column_name = any (outdex.column_names(new)))
        || array(select format('comment on %s %s is %L', case relkind when 'v' then 'view' else 'table' end,
                               new, remark)
                 from pg_class, obj_description(old, 'pg_class') remark where oid = old and remark is not null)
$$;

-- Makes a view read the new table. `query` is the view's old text, in which the table's name now means the new table.
-- If the types of the view's columns change, the view has to be dropped and created again.
create or replace function outdex.repoint_view(view pg_class, query text) returns void language plpgsql as $$
declare
    name text := view.oid::regclass;
    options text := 'with (' || array_to_string(view.reloptions, ', ') || ')';
begin
    execute format('create or replace view %s %s as %s', name, options, query);
exception when invalid_table_definition then
    execute format('alter view %s rename to _outdex_retired_view', name);
    execute format('create view %s %s as %s', name, options, query);
    execute format('alter view %s owner to %s', name, view.relowner::regrole);
    perform outdex.run_statements(outdex.grant_statements(view.oid, name));
    execute format('drop view %s', view.oid::regclass);
end $$;

create or replace function outdex.swap_tables(serving outdex.builds, fresh outdex.builds) returns void
language plpgsql as $$
declare
    old regclass := outdex.table_of(serving);
    new regclass := outdex.table_of(fresh);
    views pg_class[] := array(select v from outdex.views_on(old) v);
    queries text[] := array(select pg_get_viewdef(oid) from unnest(views));
    renames text[] := array(
        select format('alter index if exists %I.%I rename to %I', fresh.definition->>'schema',
                      format('_outdex_%s_for_%s', fresh.id, indexrelid), relname)
        from pg_index join pg_class c on c.oid = indexrelid where indrelid = old);
begin
    -- Readers lock a view before its table, so we do too. Setting the owner that it has already is a way to lock only
    -- the view.
    perform outdex.wait_within_budget(format('alter view %s owner to %s', oid::regclass, relowner::regrole))
    from unnest(views);
    perform outdex.take_locks(array[old, new], 'access exclusive');
    perform outdex.run_statements(
        outdex.grant_statements(old, new)
        || format('alter table %s rename to %I', old, format('_outdex_%s_retired', serving.id))
        || format('alter table %s rename to %I', new, serving.relation));
    perform outdex.repoint_view(views[n], queries[n]) from generate_subscripts(views, 1) n;
    execute format('drop table %s', old);
    perform outdex.run_statements(renames);
end $$;

-- Copies the rows into the live table. That is slower than renaming, but it leaves the table itself in place.
create or replace function outdex.swap_contents(serving outdex.builds, fresh outdex.builds) returns void
language sql as $$
    select outdex.take_locks(array[outdex.table_of(fresh)::regclass], 'access exclusive');
    select outdex.run_statements(array[
        format('delete from %s', outdex.table_of(serving)),
        format('insert into %1$s (%3$s) select %3$s from %2$s', outdex.table_of(serving), outdex.table_of(fresh),
               (select string_agg(quote_ident(name), ', ')
                from unnest(outdex.column_names(outdex.table_of(fresh))) name)),
        format('drop table %s', outdex.table_of(fresh))])
$$;

-- The virtual transaction ids of the other sessions that hold a snapshot.
create or replace function outdex.open_snapshots() returns text[] language sql as $$
    select array(select virtualxid from pg_locks join pg_stat_activity using (pid)
                 where locktype = 'virtualxid' and mode = 'ExclusiveLock' and datname = current_database()
                   and backend_xmin is not null and usesysid is not null and pid <> pg_backend_pid())
$$;

-- For each standby, the oldest transaction that its readers may not see. Null if it sends no hot_standby_feedback.
create or replace function outdex.standby_horizons() returns setof xid language sql as $$
    select coalesce(a.backend_xmin, s.xmin) from pg_stat_replication r join pg_stat_activity a using (pid)
    left join pg_replication_slots s on s.active_pid = r.pid
    where a.datid is null and a.application_name not in ('pg_basebackup', 'pg_receivewal')
$$;

-- Whether a transaction that began before a build's load ended is still open, here or on a standby. `readers` is the
-- build's `older_readers`: the virtual transaction ids of that moment, and 'before XID' for the standbys.
create or replace function outdex.has_older_readers(readers text[]) returns boolean language sql as $$
    select readers && outdex.open_snapshots() or exists (
        select from unnest(readers) reader, outdex.standby_horizons() horizon
        where age(horizon) > age(substring(reader from '^before (\d+)$')::xid))
$$;

-- Whether the fresh build has all that the live build has, so that no reader sees the index go back in time. It may be
-- behind by `slack` microseconds.
create or replace function outdex.has_caught_up(serving int, fresh int, slack bigint) returns boolean language sql as $$
    select not exists (
        select from outdex.marks old join outdex.marks new on new.source = old.source and new.build = fresh
        where old.build = serving and (new.lane = old.lane or old.lane = old.source or new.lane = new.source)
          and (new.as_of is null or new.as_of + slack < old.as_of
               or new.lane = old.lane and new.version + slack < old.newest))
$$;

-- Takes one step of a swap. Returns what it did, for the log, or null if it has to wait.
create or replace function outdex.swap(fresh outdex.builds) returns text language plpgsql as $$
declare
    serving outdex.builds := outdex.live_build(fresh.index);
    give_up timestamptz;
begin
    -- A REPEATABLE READ transaction that began before the load ended would see only part of the new table.
    if fresh.older_readers is null then
        update outdex.builds set older_readers = outdex.open_snapshots() || ('before ' || pg_current_xact_id()::xid)
        where id = fresh.id;
        return 'loaded; the swap waits for older transactions to end';
    elsif outdex.has_older_readers(fresh.older_readers) then
        return null;
    end if;

    -- This lock stops the live build's worker, so that the fresh build can catch up with it. It blocks no reader.
    perform outdex.displace_autovacuum(array[outdex.table_of(serving), outdex.table_of(fresh)]::regclass[]);
    perform outdex.take_locks(array[outdex.table_of(serving)::regclass], 'exclusive');
    give_up := clock_timestamp() + interval '2 s';
    while not outdex.has_caught_up(serving.id, fresh.id, 0) loop
        if clock_timestamp() > give_up then
            return null;
        end if;
        perform pg_sleep(0.005);
    end loop;

    -- A standby that sends no feedback cannot be waited for, but copying the rows is safe for any snapshot. Copying
    -- also leaves a delegated grant with its grantor, so that it still ends when the grantor's own grant is revoked.
    if (outdex.anchor_of(outdex.table_of(serving)) is not null or outdex.has_delegated_grants(outdex.table_of(serving))
        or exists (select from outdex.standby_horizons() horizon where horizon is null))
       and outdex.has_same_shape(serving.definition, fresh.definition) then
        perform outdex.carry_drift(serving, fresh.id);
        perform outdex.swap_contents(serving, fresh);
        perform outdex.carry_claims(serving, fresh);
    else
        perform outdex.check_replaceable(serving, fresh.definition, 0);
        -- These are for what has been added since the rebuild began.
        perform outdex.carry_additions(serving, fresh), outdex.add_further_indexes(fresh);
        perform outdex.carry_claims(serving, fresh);  -- A claim takes its own lock before the table's, so we do too.
        perform outdex.swap_tables(serving, fresh);
    end if;
    perform outdex.forget_build(serving.id);
    update outdex.builds set live = true, built = true, relation = serving.relation, older_readers = null
    where id = fresh.id;
    perform outdex.count_build_as_audit(fresh.id), outdex.note_all_entries(fresh.id), outdex.note_all_keys(fresh.id);
    return 'swapped the new build in';
end $$;
