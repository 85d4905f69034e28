-- Keeps a layout from being stored if a migration has committed during its inspection. The layout would describe the
-- catalogs before that migration, and the fingerprint the catalogs after it, so the relay would never notice it.

-- Fails if an object that the inspection of a `derive` has found is gone. outdex.probe() keeps no locks, and the rest
-- of the inspection would pass over such an object as if the SQL did not use it.
create or replace function outdex.require_objects(reports jsonb[], uses outdex.dependency[]) returns void
language plpgsql as $$
begin
    perform outdex.fail_as_changing()
    from (select kind, id from unnest(uses)
          union
          select 'function', unnest(outdex.texts(report->'functions')::oid[]) from unnest(reports) report) used
    where id >= @FIRST_USER_OID@
      and case kind when 'relation' then not exists (select from pg_class where oid = id offset 0)
                    when 'function' then not exists (select from pg_proc where oid = id offset 0) end;
end $$;

-- The tables, views, functions and other objects that a layout's names mean now.
create or replace function outdex.named_objects(spec outdex.spec, layout outdex.layout) returns oid[]
language plpgsql stable as $$
begin
    return array(select unnest(outdex.tables_of(spec, layout))
                 union
                 select object from outdex.namesakes(layout.names, layout.schemas) order by 1);
end $$;

-- Call this after taking the fingerprint that is stored with a layout. It fails unless the layout's names still mean
-- the same objects with the same definitions, and its tables can still be captured. A table or a column that could not
-- be published may have been repaired meanwhile, so its table is inspected again. outdex.probe_tenant() does the same
-- for tenants, later.
create or replace function outdex.require_current(spec outdex.spec, layout outdex.layout) returns void
language plpgsql as $$
begin
    perform outdex.fail_as_changing() where case
        when not spec.is_tenant and (layout.problem is not null
                                     or exists (select from unnest(layout.columns) where fault is not null))
            then layout <> outdex.inspect_once(spec)
        else layout.named_objects <> outdex.named_objects(spec, layout)
             or not layout.named_objects @> array(select relation from unnest(layout.captures))
             or layout.definitions is distinct from outdex.definitions_digest(layout.names, layout.schemas)
             or outdex.has_obstacle_to_capture(spec, layout) end;
end $$;

-- Call this before `present` replaces the table's stored fingerprint. It fails if the two fingerprints differ in a way
-- that the caller will not repair:
--   - the caller keeps the triggers, and a trigger has been altered or dropped;
--   - the caller requests no refill, and an enum's label, a composite type's field or a partition has changed.
create or replace function outdex.require_nothing_missed(known outdex.tables, new_layout outdex.layout,
                                                         present outdex.fingerprint, keeps_triggers boolean,
                                                         has_refill boolean) returns void language plpgsql as $$
declare
    changed text[];
begin
    if has_refill and not keeps_triggers then
        return;
    end if;
    changed := outdex.changed_kinds(known.fingerprint, present, new_layout.captures);
    perform outdex.fail_as_changing()
    where keeps_triggers and not new_layout.is_wal and 'trigger' = any (changed)
       or not has_refill and (known.layout).types = new_layout.types and changed && '{label, field}'
       or not has_refill and outdex.tables_of(known.spec, known.layout) = outdex.tables_of(known.spec, new_layout)
          and (known.fingerprint).files <> present.files;
end $$;
