-- Keeps a layout from being stored if a migration has run beside its inspection. The fingerprint is taken after the
-- inspection, and would vouch for that migration although the layout does not allow for it. Reads only the catalogs.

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
-- the objects that were inspected. A table that cannot be published may not be locked, so it is inspected again.
create or replace function outdex.require_current(spec outdex.spec, layout outdex.layout) returns void
language plpgsql as $$
begin
    perform outdex.fail_as_changing()
    where case when layout.problem is not null then layout <> outdex.inspect_once(spec)
               else layout.named_objects <> outdex.named_objects(spec, layout)
                    or not layout.named_objects @> array(select relation from unnest(layout.captures)) end;
end $$;
