-- Many things change a table's records without firing a row trigger: a rewrite, a partition that comes or goes, a
-- renamed enum label, a disabled trigger. A fingerprint records the catalog entries that would show them. The relay
-- compares fingerprints before each mark that covers a snapshot, and follow.sql acts on a difference.

-- Takes no lock. `history` is stored as it is given: outdex.history() for a table, and null for a tenant.
create or replace function outdex.take_fingerprint(the_table int, spec outdex.spec, layout outdex.layout, history text)
returns outdex.fingerprint language plpgsql stable
-- Each catalog is searched for an array of ids. In a join the planner might turn that around, and read the whole
-- catalog.
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off
set enable_material = off set join_collapse_limit = 1 as $$
declare
    named oid[] := outdex.tables_of(spec, layout);
    composites oid[] := array(select typrelid from pg_type where oid = any (layout.types));
    -- While a column cannot be published, any new column may be the one that was missing, so all columns count.
    has_faults boolean := layout.problem is not null
                          or exists (select from unnest(layout.columns) where fault is not null);
    identity text[] := outdex.with_other_names(spec, spec.identity);
    read_names text[] := outdex.with_other_names(spec, layout.captures[1].compared);
    family oid[];
    taken outdex.fingerprint;
begin
    taken.history := history;
    taken.files := array(
        with recursive member (id, is_detaching) as (
            select unnest(named), false
            union
            select inhrelid, is_detaching or inhdetachpending
            from member, lateral (select inhrelid, inhdetachpending from pg_inherits where inhparent = id offset 0) i
        )
        select row(id, relfilenode, relpersistence, is_detaching)::outdex.file_fact
        from member, lateral (select relfilenode, relpersistence from pg_class where oid = id offset 0) c order by 1);
    family := array(select relation from unnest(taken.files));

    taken.triggers := case when layout.is_wal then outdex.route_trigger_facts(the_table, layout.captures) else array(
        select row(tgrelid, starts_with(tgname, 'outdex_truncate'), concat_ws(' ', oid, xmin),
                   tgenabled::text = case when starts_with(tgname, 'outdex_replicated') then 'R' else 'A' end
               )::outdex.trigger_fact
        from pg_trigger
        where tgrelid = any (family) and not starts_with(tgfoid::regproc::text, 'outdex.capture_0_')  -- a retired one
          and (starts_with(tgname, format('outdex_truncate_%s_', the_table))
               or tgname::text = any (array(select format('outdex_%s_%s_%s%s', kind, the_table, position, suffix)
                                            from unnest(layout.captures), unnest(@NOTING_TRIGGER_KINDS@) kind)))
        order by 1) end;

    -- A migration that rewrites a column's values also rewrites its catalog row, even if the type stays the same.
    taken.columns := array(
        select row(attrelid, attnum, attname, atttypid, atttypmod, attcollation,
                   attnotnull and attname = any (identity), case when is_read then xmin::text end
               )::outdex.column_fact
        from pg_attribute, lateral (select layout.reads_any_column or exists (
            select from unnest(layout.captures) where relation = attrelid
            and attname = any (case position when 0 then read_names else compared end))) r (is_read)
        where attrelid = any (named) and attnum > 0 and not attisdropped and (is_read or has_faults) order by 1);

    taken.others := array(select distinct row(kind, object, state)::outdex.fact from (
        select 'table', oid, concat(relrowsecurity and relforcerowsecurity) from pg_class where oid = any (named)
        union all
        select 'owner', oid, relowner::text from pg_class where oid = any (named)
        union all
        select 'extension', relation, null from outdex.extension_tables(family)
        union all
        select 'row triggers only', null, null where not layout.is_wal and not outdex.allows_statement_triggers()
        union all
        select 'column writers', oid, array(select distinct a.xmin::text from pg_attribute a
                                            where attrelid = c.oid and attnum > 0 and not attisdropped order by 1)::text
        from pg_class c where oid = any (named) and relkind = 'r' and not relispartition and not layout.is_wal
        union all
        -- A virtual column takes a new expression with no rewrite.
        select 'expression', relation, concat_ws(' ', number, (
                   select md5(adbin::text) from pg_attrdef where adrelid = relation and adnum = number))
        from unnest(taken.columns) c
        where writer is not null
          and (select attgenerated from pg_attribute where attrelid = relation and attnum = number) = 'v'
        union all
        select 'unvalidated', conrelid, conkey[1]::text from pg_constraint
        where conrelid = any (named) and contype = 'n' and not convalidated
          and (select attname from pg_attribute where attrelid = conrelid and attnum = conkey[1]) = any (identity)
        union all
        -- The unique indexes that lie within the identity.
        select 'key', indrelid, concat(indkey) from pg_index
        where indrelid = any (named) and indisunique and indisvalid and indpred is null and indexprs is null
          and not exists (select from pg_attribute
                          where attrelid = indrelid and attnum = any ((indkey::int2[])[:indnkeyatts - 1])
                            and attname <> all (identity) offset 0)
        union all
        select 'label', oid, enumlabel::text collate "default" from pg_enum where enumtypid = any (layout.types)
        union all
        select 'field', attrelid, concat_ws(' ', attnum, atttypid) from pg_attribute
        where attrelid = any (composites) and attnum > 0
        union all
        select 'name', attrelid, concat_ws(' ', attnum, attname) from pg_attribute
        where attrelid = any (composites) and attnum > 0
        union all
        select 'column name', attrelid, attname::text collate "default" from pg_attribute
        where attrelid = any (named) and attname = any (layout.words) and attnum > 0
        union all
        select * from outdex.definition_facts(layout.names, layout.schemas) where layout.names <> '{}'
        union all
        select 'trace', null, outdex.state_of_traces(outdex.table_name_of(spec), layout.traces)
        where layout.traces <> '{}'
        union all
        select 'seen read', seen, null from outdex.seen_reads_of(spec) seen where layout.has_dynamic_functions
        union all
        select * from outdex.outbox_facts(the_table, spec.has_tenants, layout.captures) where not spec.is_tenant
        union all
        select * from outdex.replication_facts(layout.captures, case when has_faults then named end) where layout.is_wal
    ) f (kind, object, state) order by 1);
    return taken;
end $$;

-- The facts that change when the outbox loses its rows, or when a table's triggers cannot write to it.
create or replace function outdex.outbox_facts(the_table int, has_tenants boolean, captures outdex.capture[])
returns table (kind text, object oid, state text) language plpgsql stable as $$
begin
    return query
    select 'outbox', pg_relation_filenode('outdex.outbox'), null
    union all
    -- A change of owner rewrites the catalog row of the outbox's row type, but not that of a system column. So it shows
    -- here even after it has been undone.
    select 'outbox', null, concat('owner ', t.xmin)
    from pg_class c join pg_type t on t.oid = reltype join pg_attribute a on attrelid = c.oid and attnum = -1
    where c.oid = to_regclass('outdex.outbox') and not t.xmin = a.xmin
    union all
    select 'outbox', null, concat('closed to ', proowner) from pg_proc
    where oid = any (array(select to_regproc(format('outdex.capture_%s_%s', the_table, position))::oid
                           from unnest(captures)
                           union all
                           select outdex.members('pg_proc') where has_tenants))
      and starts_with(proname, format('capture_%s_', the_table))
      and (has_table_privilege(proowner, to_regclass('outdex.outbox'), 'insert')
           and has_sequence_privilege(proowner, to_regclass('outdex.outbox_seq'), 'usage')) is not true;
end $$;

-- Changes with a restore into another cluster, and with a promotion. Where the server reports neither, they show only
-- in the versions, to outdex.check_history().
create or replace function outdex.history() returns text language sql as $$
    select concat_ws(' ', outdex.cluster_id(), outdex.timeline())
$$;

-- Compares the fingerprints of all tables. Returns {generation, drifted: [the ids of those that differ]}. It also makes
-- the tenants due that have changed, and requests the refills that an overflow of the outbox needs.
create or replace function outdex.check_fingerprints() returns json
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    history text := outdex.history();
    drifted int[] := array(select id from outdex.tables
                           where fingerprint is distinct from outdex.take_fingerprint(id, spec, layout, history)
                              or case when (spec).has_tenants then not outdex.survey_tenants(id) end);
begin
    perform outdex.follow_overflow();
    return json_build_object('drifted', drifted,
                             'generation', (select generation from outdex.installation where part = 'source'));
end $$;

-- Compares the fingerprint of one table, before a page of its rows is published. The result has the same form.
create or replace function outdex.check_fingerprint(the_table int) returns json
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform outdex.note_filled_partitions(the_table);
    return json_build_object(
        'drifted', array(
            select id from outdex.tables
            where id = the_table and fingerprint <> outdex.take_fingerprint(id, spec, layout, (fingerprint).history)),
        'generation', (select generation from outdex.installation where part = 'source'));
end $$;

-- What differs between two fingerprints, as a list of kinds. It leaves out two sorts of difference:
--   - those that change no record: a new owner, other kinds of trigger being called for, and a new enum label, field
--     name or expression. If the new one has replaced another, the loss of the old one counts. The loss of a column's
--     name counts only if it was read;
--   - partitions that have come, gone or been rewritten, which outdex.partition_changes() judges.
create or replace function outdex.changed_kinds(known outdex.fingerprint, present outdex.fingerprint,
                                                captures outdex.capture[]) returns text[] language sql immutable as $$
    with old_column as (select * from unnest(known.columns)),
    new_column as (select * from unnest(present.columns)),
    old_trigger as (select * from unnest(known.triggers) except select * from unnest(present.triggers)),
    new_trigger as (select * from unnest(present.triggers) except select * from unnest(known.triggers)),
    staying as (
        select k.file <> p.file as is_rewritten, k.persistence <> p.persistence as has_other_persistence
        from outdex.partition_facts(known) k full join outdex.partition_facts(present) p using (relation)
    )
    select array(
        select 'history' where known.history <> present.history
        union
        select kind from (select * from unnest(known.others) except select * from unnest(present.others)) lost
        where kind not in ('owner', 'row triggers only', 'column writers', 'column name')
        union
        select kind from (select * from unnest(present.others) except select * from unnest(known.others)) gained
        where kind not in ('owner', 'row triggers only', 'column writers', 'label', 'name', 'expression')
        union
        -- Rows that come through a parent fire no statement trigger. ATTACH PARTITION rewrites the catalog row of every
        -- column, so it shows here even after it has been undone.
        select 'parent' from unnest(known.others) k join unnest(present.others) t using (object)
        where (k.kind, t.kind) = ('column writers', 'table') and not exists (
            select from unnest(present.others) p
            where case when (p.kind, p.object, k.kind) = (k.kind, k.object, 'column writers')
                       then p.state::text[] && k.state::text[] end)
        union
        select 'column' from old_column o full join new_column n
            using (relation, number, name, type, modifier, collation_id, is_required_key)
        where o.relation is null or n.relation is null
        union
        select 'trigger' from (table old_trigger union all table new_trigger) t
        where not is_for_truncate and relation in (select c.relation from unnest(captures) c)
        union
        select 'trigger' from new_trigger where not is_for_truncate and not is_always_on
        union
        select 'persistence' from staying where has_other_persistence
        union
        select 'values' from staying where is_rewritten and exists (
            select relation, number, writer from old_column where writer is not null
            except select relation, number, writer from new_column)
        order by 1)
$$;
