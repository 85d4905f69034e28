-- Keeps capture true to the file and to the catalogs. Touches outdex.tables, outdex.captures and the triggers.

-- The fingerprint: all that can change a table's records without firing a row trigger. It takes no lock.
create or replace function outdex.facts(spec jsonb, layout jsonb) returns text[] language plpgsql stable
-- These settings force index lookups. Any other plan would read whole catalogs each second.
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off
set enable_material = off set join_collapse_limit = 1 as $$
begin
    return array(
        with recursive named as (
            select to_regclass(format('%I.%I', entry->>'schema', entry->>'table'))::oid as id
            from jsonb_array_elements((spec->'watch') || spec) entry
        ), family (id, detaching) as (
            select id, false from named
            union select inhrelid, inhdetachpending from family join pg_inherits on inhparent = id
        )
        select concat_ws(' ', 'table', c.oid, relowner, relrowsecurity and relforcerowsecurity)
        from named join pg_class c on c.oid = id
        union
        select concat_ws(' ', 'file', c.oid, relfilenode, relpersistence, detaching)
        from family join pg_class c on c.oid = id
        union
        select concat_ws(' ', 'outbox', pg_relation_filenode('outdex.outbox'))
        union
        -- A trigger notes nothing while the outbox is out of its reach. A change of owner rewrites the outbox's row
        -- type and no system column, so it shows here even after it has been undone.
        select concat_ws(' ', 'outbox owner', t.xmin) from pg_class c join pg_type t on t.oid = reltype
        join pg_attribute a on attrelid = c.oid and attnum = -1
        where c.oid = to_regclass('outdex.outbox') and not t.xmin = a.xmin
        union
        select concat_ws(' ', 'outbox closed to', proowner) from jsonb_array_elements(layout->'hooks') hook
        join pg_proc p on p.oid = to_regproc(format('outdex.capture_%s_%s', layout->>'id', hook->>'position'))
        where (has_table_privilege(proowner, to_regclass('outdex.outbox'), 'insert')
               and has_sequence_privilege(proowner, to_regclass('outdex.outbox_seq'), 'usage')) is not true
        union
        select concat_ws(' ', 'trigger', tgrelid, t.oid, t.xmin, tgenabled) from family join pg_trigger t on tgrelid = id
        where tgname::text in (select format('outdex_capture_%s_%s', layout->>'id', hook->>'position')
                               from jsonb_array_elements(layout->'hooks') hook)
        union
        -- While a column cannot be published, any new column may be the one that was missing, so all count.
        select concat_ws(' ', 'column', attrelid, attnum, atttypid, atttypmod, attcollation, attname,
                         attnotnull and spec->'identity' ? attname)
        from named join pg_attribute on attrelid = id and attnum > 0 and not attisdropped
        where layout->'depends'->id::text ? attname or layout->'faults' is distinct from '{}'
           or layout->'reads_any_column' = 'true'
        union
        -- A virtual column takes a new expression with no rewrite.
        select concat_ws(' ', 'expression', attrelid, attnum, md5(adbin::text))
        from named join pg_attribute on attrelid = id and attgenerated = 'v'
        join pg_attrdef on adrelid = id and adnum = attnum
        where layout->'depends'->id::text ? attname or layout->'reads_any_column' = 'true'
        union
        select concat_ws(' ', 'unvalidated', attrelid, attnum)
        from named join pg_constraint on conrelid = id and contype = 'n' and not convalidated
        join pg_attribute on attrelid = id and attnum = conkey[1] where spec->'identity' ? attname
        union
        select concat_ws(' ', 'key', indrelid, indkey) from named join pg_index on indrelid = id
        where indisunique and indisvalid and indpred is null and not exists (
            select from pg_attribute where attrelid = id and attnum = any ((indkey::int2[])[:indnkeyatts - 1])
            and not spec->'identity' ? attname) and indexprs is null
        union
        select concat_ws(' ', 'label', oid, enumlabel) from jsonb_array_elements_text(layout->'types') type
        join pg_enum on enumtypid = type::oid
        union
        select concat_ws(' ', 'field', attrelid, attnum, atttypid) from jsonb_array_elements_text(layout->'types') type
        join pg_type t on t.oid = type::oid join pg_attribute on attrelid = typrelid and attnum > 0
        union
        select concat_ws(' ', 'name', attrelid, attnum, attname) from jsonb_array_elements_text(layout->'types') type
        join pg_type t on t.oid = type::oid join pg_attribute on attrelid = typrelid and attnum > 0
        union
        select concat_ws(' ', 'function', p.oid, md5(concat(prosrc, prosqlbody)))
        from jsonb_array_elements_text(layout->'functions') id join pg_proc p on p.oid = id::oid
        union
        select concat_ws(' ', 'view', ev_class, md5(ev_action::text))
        from jsonb_array_elements_text(layout->'views') id join pg_rewrite on ev_class = id::oid
        order by 1);
end $$;

-- Changes with a restore into another cluster, and with a promotion. Where the server tells of neither, they show only
-- in the versions, to outdex.check_history().
create or replace function outdex.history() returns text language sql as $$
    select concat_ws(' ', 'history', outdex.cluster_id(), outdex.timeline())
$$;

-- {generation, drifted: [table id]}
create or replace function outdex.check_fingerprints() returns json language sql security definer
set search_path = pg_catalog, pg_temp as $$
    select json_build_object(
        'drifted', array(select id from outdex.history() history, outdex.tables join outdex.captures using (id)
                         where facts <> history || outdex.facts(spec, layout)),
        'generation', (select generation from outdex.installation where part = 'source'))
$$;

-- A new enum label changes no row, and neither does a new partition that is empty and has our trigger. An
-- expression that replaces another shows by the loss of that one.
create or replace function outdex.is_harmless(fact text) returns boolean language sql as $$
    select case when split_part(fact, ' ', 1) in ('label', 'name', 'expression') then true
                when fact like 'file %' or fact like 'trigger % A' then exists (
                    select from pg_class where oid = split_part(fact, ' ', 2)::oid and relispartition
                    and relpersistence = 'p' and relkind in ('r', 'p') and pg_relation_size(oid) = 0)
                else false end
$$;

-- The kinds of fact that differ. Another owner changes no row. A partition brings its trigger along and takes it away,
-- so that counts as a change of its file. Neither then needs a lock, or a right that only the table's owner has.
create or replace function outdex.changed_kinds(known text[], present text[]) returns text[] language sql as $$
    with fact as (
        select text, split_part(text, ' ', 1) as kind, split_part(text, ' ', 2) as relation, bool_or(is_known) as is_known,
               bool_or(not is_known) as is_present
        from (select unnest(known), true union all select unnest(present), false) f (text, is_known)
        group by text
    ), came_or_went as (
        select relation from fact where kind = 'file' group by 1 having bool_or(is_known) <> bool_or(is_present)
    ), same_but_for_owner as (
        select relation from fact where kind = 'table' group by relation, split_part(text, ' ', 4) having count(*) = 2
    )
    select array(
        select distinct case when kind = 'trigger' and text like '% A' and relation in (table came_or_went) then 'file'
                             else kind end
        from fact where (not is_present or not is_known and not outdex.is_harmless(text))
                    and not (kind = 'table' and relation in (table same_but_for_owner)))
$$;

create or replace function outdex.want_resync(table_id int, missed_changes boolean) returns void language sql as $$
    update outdex.captures set resync_from = 0, resync_cursor = null, resync_done = 0, holding = holding or missed_changes
    where id = table_id;
    select outdex.bump_generation('source');
$$;

-- Stores a table's new layout, rewrites its triggers, and returns the statements that it ran. With `new_block` the table
-- gets new capture ids. The relay then ignores its changes that are still in the outbox, whose keys may be in an old
-- form, and a resync makes up for them.
create or replace function outdex.adopt_layout(table_id int, spec jsonb, new_layout jsonb, new_block boolean,
                                               functions_only boolean) returns text[] language plpgsql as $$
declare
    block int;
    statements text[];
begin
    update outdex.captures set layout = new_layout || jsonb_build_object('id', table_id),
                               hook = case when new_block then nextval('outdex.hook_block') else hook end
    where id = table_id returning hook into block;
    perform outdex.lock_for_capture(table_id, new_layout->'hooks') where not functions_only;
    -- A table that cannot be followed keeps its functions, since a restore of it will name them.
    statements := outdex.run_statements(array(
        select statement from unnest(outdex.capture_statements(table_id, block, new_layout->'hooks', functions_only)) statement
        where not (new_layout ? 'problem' and statement like 'drop function %')));
    update outdex.captures set facts = outdex.history() || outdex.facts(spec, layout) where id = table_id;
    perform case when new_block then outdex.want_resync(table_id, true) else outdex.bump_generation('source') end;
    return statements;
end $$;

-- Heals capture after a change to the catalogs, or when a trigger has `failed`. Returns what changed, or null.
create or replace function outdex.follow(table_id int, failed boolean) returns text language plpgsql security definer
set search_path = pg_catalog, pg_temp as $$
declare
    known record;
    present text[];
    changed text[];
begin
    select * into known from outdex.tables join outdex.captures c using (id) where id = table_id for update of c;
    if not found then
        return null;
    end if;
    present := outdex.history() || outdex.facts(known.spec, known.layout);
    changed := outdex.changed_kinds(known.facts, present);
    perform outdex.check_whole() where failed or changed <> '{}';
    if failed or not changed <@ '{file, history, label, outbox}' or changed <> '{}' and known.layout ? 'problem'
       or outdex.obstacle_to_capture(known.spec) is not null and not known.layout ? 'problem' then
        perform outdex.give_way_to_restore();
        perform outdex.check_parse_trees('source') where 'history' = any (changed);  -- It may be a newer server.
        perform outdex.adopt_layout(table_id, known.spec, outdex.inspect_table(known.spec), true, false);
    else
        update outdex.captures set facts = present where id = table_id and facts <> present;
        -- The marks describe the types, so the relay must hear even of a new label.
        perform outdex.bump_generation('source') where present <> known.facts and known.layout->'types' <> '[]';
        perform outdex.want_resync(table_id, true) where changed <> '{}';
    end if;
    -- Changes restored from another cluster may bear transaction ids that this one has yet to reach.
    delete from outdex.outbox where 'history' = any (changed) and xid >= pg_snapshot_xmax(pg_current_snapshot());
    return case when failed then 'a trigger met a changed column'
                when 'history' = any (changed) then 'the source was restored or promoted'
                when changed = '{outbox}' then 'the outbox was truncated, rewritten or given away'
                when changed = '{file}' then 'the table was truncated or rewritten, or its partitions changed'
                when changed <> '{}' then 'its catalog entries changed: ' || array_to_string(changed, ', ') end;
end $$;

-- Returns {change, statements}, or null if the table is already so.
create or replace function outdex.define_table(table_name text, new_spec jsonb) returns jsonb language plpgsql as $$
declare
    known record;
    inspected jsonb;
    added text[];
    redefined boolean;
begin
    new_spec := new_spec || jsonb_build_object('columns', array(
        select distinct name collate "C" from unnest(outdex.texts(new_spec->'columns')) name order by 1));
    inspected := outdex.inspect_table(new_spec);
    if not exists (select from outdex.tables where name = table_name) then
        with declared as (insert into outdex.tables (name, spec) values (table_name, new_spec) returning id)
        insert into outdex.captures (id, log) select id, outdex.microseconds(clock_timestamp()) from declared
        returning id into known;
        return jsonb_build_object('change', 'capture',
                                  'statements', outdex.adopt_layout(known.id, new_spec, inspected, true, false));
    end if;
    perform outdex.follow(id, false) from outdex.tables where name = table_name;
    select * into known from outdex.tables join outdex.captures using (id) where name = table_name;
    if known.spec = new_spec and known.layout - 'id' = inspected then
        return case when outdex.has_outdated_function(known.id, known.hook, inspected->'hooks') then jsonb_build_object(
            'change', 'renew the trigger functions of',
            'statements', outdex.run_statements(outdex.capture_statements(known.id, known.hook, inspected->'hooks', true))) end;
    end if;

    added := array(select name from jsonb_object_keys(inspected->'columns') name where not known.layout->'columns' ? name);
    redefined := known.spec - '{columns, derive, watch}'::text[] <> new_spec - '{columns, derive, watch}'::text[]
        or known.layout ? 'problem'
        or exists (select from jsonb_object_keys(inspected->'columns') name where name <> all (added)
                   and known.spec->'derive'->name is distinct from new_spec->'derive'->name)
        or exists (select from jsonb_array_elements(known.spec->'watch') with ordinality w (watch, place)
                   where watch is distinct from new_spec->'watch'->(place::int - 1));
    update outdex.tables set spec = new_spec where id = known.id;
    if added <> '{}' then
        update outdex.captures set pending = pending || added where id = known.id;
        perform outdex.want_resync(known.id, false);
    end if;
    return jsonb_build_object(
        'change', case when redefined then 'redefine the capture of' when added = '{}' then 'narrow the capture of'
                       else format('also publish %s of', array_to_string(added, ', ')) end,
        'statements', outdex.adopt_layout(known.id, new_spec, inspected, redefined, not redefined and added = '{}'
                          and jsonb_array_length(inspected->'hooks') = jsonb_array_length(known.layout->'hooks')));
end $$;

create or replace function outdex.drop_table(table_name text) returns jsonb language sql as $$
    select outdex.bump_generation('source');
    select outdex.lock_for_capture(id, '[]') from outdex.tables where name = table_name;
    with dropped as (delete from outdex.tables where name = table_name returning id)
    select jsonb_build_object('change', 'stop capturing',
                              'statements', outdex.run_statements(outdex.capture_statements(id, 0, '[]', false)))
    from dropped
$$;
