-- Writes the queries that turn a watched table's changes into the keys of the rows that they touch. In each, $1 is an
-- array of that table's keys, which are made of the columns `noted`.

-- The names in such a key. A tenant's keys begin with the schema of the watched table.
create or replace function outdex.key_columns_of(spec outdex.spec, noted text[]) returns text[]
language sql immutable as $$
    select case when spec.is_tenant then '{_schema}'::text[] end || noted
$$;

-- The FROM list that has each change as the row `changed`.
create or replace function outdex.changed_rows(spec outdex.spec, watched regclass, noted text[]) returns text
language sql stable as $$
    select format('pg_catalog.unnest($1::text[]) "outdex key", lateral (select %s) changed',
                  outdex.typed_key(watched, outdex.key_columns_of(spec, noted), true))
$$;

-- `sql` selects the identities of the rows that `changed` touches.
create or replace function outdex.touched_keys_query(spec outdex.spec, watched regclass, noted text[], sql text)
returns text language sql stable as $$
    select format(
        E'select distinct %s collate "C" as key from %s,\n'
        'lateral (%s\n) touched (%s), lateral (select %s) typed where pg_catalog.num_nulls(%s) = 0',
        outdex.key_of(relation, identity, 'typed'), outdex.changed_rows(spec, watched, noted), sql,
        string_agg(quote_ident(name), ', ' order by place),
        string_agg(format('touched.%1$I::%2$s as %1$I', name, (
            select format_type(atttypid, atttypmod) from pg_attribute where attrelid = relation and attname = name)),
            ', '),
        string_agg(format('touched.%I', name), ', '))
    from outdex.relation_of(spec) relation, outdex.present_identity(spec) identity, outdex.key_parts(relation, identity)
    group by relation, identity
$$;

-- A query that has all rows published again if `condition` holds. It gives no key. A tenant's queries are rolled back,
-- so for a tenant it gives a null instead, and outdex.tenant_touched() makes the request.
create or replace function outdex.refilling_query(spec outdex.spec, condition text) returns text
language sql immutable as $$
    select format('select null::text collate "C" as key where case when %s then %s else false end', condition,
                  case when spec.is_tenant then 'true'
                       else format('outdex.request_untraced_refill(%L, null) is null', outdex.name_of(spec)) end)
$$;

-- The whole query for one watched table. The refill comes first, so that a LIMIT cannot cut it off.
create or replace function outdex.watch_query(spec outdex.spec, relation regclass, noted text[],
                                              watched outdex.watched_table) returns text language sql stable as $$
    select concat_ws(E'\nunion all\n',
        (select outdex.refilling_query(spec, format('exists (select from %s where %s)',
                                                    outdex.changed_rows(spec, relation, noted),
                                                    string_agg(format('(%s)', condition), ' or ')))
         from unnest(watched.refill_conditions) condition having count(*) > 0),
        (select '(' || string_agg(outdex.touched_keys_query(spec, relation, noted, sql), E'\nunion\n') || ')'
         from unnest(watched.traced_sql || watched.declared_sql) sql where sql is not null))
$$;

-- For the relay: those queries of a table that has no tenants, by position. A position that no table has is empty.
create or replace function outdex.runnable_watches(known outdex.tables) returns text[] language plpgsql stable as $$
declare
    layout outdex.layout := known.layout;
    may_run boolean := outdex.may_run_watches(known.name, layout);
begin
    return array(select case when query is null then ''
                             when may_run then outdex.checking_names((layout.queries).names_check, query)
                             else outdex.refilling_query(known.spec, '$1::text[] is not null') end
                 from generate_series(1, (select max(position) from unnest(layout.watched))) place
                 left join unnest(layout.watched) on position = place order by place);
end $$;

-- The keys of the rows that changes to the tenants' watched table at the position `watch` touch. A table that all
-- tenants share touches rows in each of them.
create or replace function outdex.tenant_touched(the_table int, watch int, keys text[]) returns setof text
language plpgsql as $$
declare
    spec_name text := (select name from outdex.tables where id = the_table);
    changed record;
    query text;
    touched text[];
begin
    for changed in select t as tenant, t.schema, home, own_keys,
                          (select w.query from unnest((layout).watched) w where w.position = watch) as watch_sql,
                          outdex.may_run_watches(spec_name, layout) as may_run
                   from (select (key::text[])[1], array_agg(key) from unnest(keys) key group by 1) g (home, own_keys)
                   join outdex.tenants t on table_id = the_table and homes[watch + 1] = home and problem is null loop
        query := format('select null::int8, key collate "default", null::text[], null::xid from (%s) touched',
                        case when changed.may_run then changed.watch_sql else 'select null::text as key' end);
        begin
            touched := array(select key from outdex.query_tenant(changed.tenant, query, changed.own_keys, 0));
        exception when others then
            if not outdex.defer_unless_rows_fault(changed.tenant, sqlstate, query, '{}') then
                raise;
            end if;
            continue;
        end;
        if array_position(touched, null) is null then
            return query select unnest(touched);
        else
            perform outdex.request_untraced_refill(spec_name, case when changed.home = changed.schema
                                                                   then changed.schema end);
        end if;
    end loop;
end $$;
