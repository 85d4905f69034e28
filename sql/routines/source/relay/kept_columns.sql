-- When the file drops a column, the source goes on publishing it for as long as a live build reads it. Such a column is
-- kept. outbox/relay/kept_columns.c watches the stores, and releases it. Touches outdex.tables.

-- A step of `apply`. `kept` is {columns, stores}: the kept columns, and the stores whose builds read them.
create or replace function outdex.keep_columns(table_name text, kept jsonb) returns jsonb language plpgsql as $$
begin
    update outdex.tables set kept_columns = columns, kept_for = stores
    from outdex.texts(kept->'columns') columns, outdex.texts(kept->'stores') stores
    where name = table_name and (kept_columns, kept_for) <> (columns, stores);
    perform outdex.bump_generation('source') where found;
    return null;
end $$;

-- [{table, columns, stores}] for the tables that have kept columns.
create or replace function outdex.kept_columns() returns json language sql stable as $$
    select coalesce(json_agg(json_build_object('table', name, 'columns', kept_columns, 'stores', kept_for)), '[]')
    from outdex.tables where kept_columns <> '{}'
$$;

-- Stops publishing those of the kept columns that are in the JSON list `unread`. Tells whether there were any.
create or replace function outdex.release_columns(table_name text, unread jsonb) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    known outdex.tables;
    narrowed outdex.spec;
    released text[];
begin
    select * into known from outdex.tables where name = table_name for no key update;
    released := array(select unnest(known.kept_columns) intersect select unnest(outdex.texts(unread)));
    if released = '{}' then
        return false;
    end if;
    perform outdex.give_way_to_restore();
    update outdex.tables
    set kept_columns = array(select kept from unnest(kept_columns) kept where kept <> all (released))
    where id = known.id;
    narrowed := known.spec;
    narrowed.columns := array(select unnest(narrowed.columns) except select unnest(released));
    narrowed.renamed := (select jsonb_object_agg(key, value) from jsonb_each_text(narrowed.renamed)
                         where not (key = any (released) and value = any (narrowed.columns)));
    perform outdex.define_table(table_name, narrowed, (known.layout).columns);
    perform outdex.bump_generation('source');
    return true;
end $$;
