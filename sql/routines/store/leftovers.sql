-- A leftover is an index table that has outlived our records of it, as when the schema outdex was emptied or dropped.
-- `apply` adopts it, so that it serves lookups until a new build has been loaded.

-- The store's part of outdex.damage(). It finds rows that were removed while our triggers were turned off.
create or replace function outdex.store_damage() returns text language plpgsql stable as $$
begin
    return (select min(format('the records of index %s are incomplete', index)) from outdex.builds c
    where not exists (select from outdex.builds where index = c.index and live)
       or not exists (select from outdex.build_sources where build = c.id)
       or not definition ? 'is_leftover' and exists (
              select from outdex.build_sources f, unnest(lanes) l (lane) where f.build = c.id
              and not exists (select from outdex.progress p where p.build = c.id and p.lane = l.lane)));
end $$;

-- Every index table has a B-tree with such a name. A table that one of the builds has is no leftover, even if the file
-- spells its name differently.
create or replace function outdex.is_leftover(target regclass) returns boolean language sql stable strict as $$
    select exists (select from pg_index join pg_class c on c.oid = indexrelid
                   where indrelid = target and relname ~ '^_outdex_\d+_identity$' and pg_has_role(relowner, 'usage'))
       and not exists (select from outdex.builds c where to_regclass(outdex.table_of(c)) = target)
$$;

-- A build's id is in the names of its B-trees, and keeps the workers of an earlier build from writing to it. So no id
-- may be given out twice, even after the schema was installed again.
create or replace function outdex.skip_used_ids() returns void language sql as $$
    select setval('outdex.builds_id_seq', used) from outdex.builds_id_seq, greatest(
        (select max(id) from outdex.builds),
        (select max(split_part(relname, '_', 3)::int) from pg_class where relname ~ '^_outdex_\d{1,9}_identity$')) used
    where used >= last_value and current_setting('outdex.dry_run', true) is distinct from 'on'
$$;

-- Makes a leftover the live build of its index, so that lookups, grants and views last until a new build is swapped in.
-- It gets no rows in outdex.progress, so nothing writes to it, and it covers no token. Leftovers of next builds are
-- dropped.
create or replace function outdex.adopt_leftover(wanted jsonb, sources jsonb) returns void language plpgsql as $$
declare
    adopted outdex.builds;
begin
    if outdex.is_leftover(to_regclass(format('%I.%I', wanted->>'schema', wanted->>'relation'))) is not true then
        return;
    end if;
    perform outdex.run_statements(array(
        select format('drop table %s', oid::regclass) from pg_class
        where relname like '\_outdex\_%' and relname ~ '^_outdex_\d+$' and outdex.is_leftover(oid)));
    perform outdex.skip_used_ids();
    insert into outdex.builds (index, definition, live, relation, keyed, built)
    values (wanted->>'name', wanted || '{"is_leftover": true}', true, wanted->>'relation', true, true)
    returning * into adopted;
    perform outdex.add_build_source(adopted, key, value::bigint, false) from jsonb_each_text(sources);
    delete from outdex.progress where build = adopted.id;
end $$;
