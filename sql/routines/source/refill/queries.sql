-- The queries with which the relay finds the keys of a refill. It then reads their rows like those of any change.

-- The queries that scan a table, a partition or a tenant in the order of its key.
--   horizon_sql      gives the last key and the next transaction id. Rows beyond that key come through capture, so
--                    the scan need not keep up with a table that grows
--   first_page_sql   give the next $2 keys after the key $1, their number, the last of them, and the number of those
--   next_page_sql    that were written since the horizon. $3 and $4 are the two values of the horizon
create or replace function outdex.scan_queries(refill bigint, out horizon_sql text, out first_page_sql text,
                                               out next_page_sql text) language plpgsql stable as $$
declare
    next_xid constant text := 'pg_catalog.pg_snapshot_xmax(pg_catalog.pg_current_snapshot())::xid';
    -- A row that is more than 2^31 transactions old has a negative age.
    page constant text :=
        'select keys, total::text, keys[total::int], fresh::text from (select pg_catalog.array_agg(key), '
        'pg_catalog.count(*), pg_catalog.count(*) filter (where pg_catalog.age(writer) between 0 and '
        'pg_catalog.age($4::xid)) from (%s) scanned (key, writer)) page (keys, total, fresh)';
    wanted outdex.refills;
    known outdex.tables;
    scanned record;
    after record;
    key text;
    keys_where text;
begin
    select * into wanted from outdex.refills where number = refill;
    select * into known from outdex.tables where id = wanted.table_id;
    if not found then
        return;
    elsif (known.spec).has_tenants then
        horizon_sql := 'select null::text, ' || next_xid;
        first_page_sql := format(page, format(
            'select * from outdex.tenant_keys(%s, $1::text, $2::int, %L, true) where $3::text is null',
            known.id, wanted.tenant));
        next_page_sql := first_page_sql;
        return;
    elsif outdex.relation_of(known.spec) is null then
        return;
    end if;

    select * into scanned from outdex.scanned_rows(known, wanted);
    select * into after from outdex.scan_order(known.spec, '>', '$1::text');
    key := outdex.key_of(outdex.relation_of(known.spec), outdex.present_identity(known.spec), 't');
    horizon_sql := outdex.checking_names(scanned.names_check, format(
        'select (select %s from %s order by %s limit 1), %s', key, scanned.clause, after.backwards, next_xid));
    keys_where := format('select %s, %s from %s and %s and ', key,
                         outdex.with_readable_writer('t.xmin ', 't', scanned.relation), scanned.clause,
                         (outdex.scan_order(known.spec, '<=', '$3::text')).comparison);
    first_page_sql := outdex.checking_names(scanned.names_check, format(
        page, format('%s $1::text is null order by %s limit $2::int', keys_where, after.ordering)));
    next_page_sql := outdex.checking_names(scanned.names_check, format(
        page, format('%s %s order by %s limit $2::int', keys_where, after.comparison, after.ordering)));
end $$;

-- The FROM and WHERE clauses for the rows of a scan, which call each row `t`, with the relation that they read and the
-- check of its name. The relay's role may be allowed to read a partition only through its parent.
create or replace function outdex.scanned_rows(known outdex.tables, wanted outdex.refills, out clause text,
                                               out relation oid, out names_check text) language plpgsql stable as $$
begin
    relation := outdex.relation_of(known.spec);
    names_check := (known.layout).queries.names_check;
    if wanted.kind = 'table' then
        clause := format('%s t where true', outdex.relation_of(known.spec));
    elsif has_table_privilege(wanted.relation, 'select')
          and has_schema_privilege((select relnamespace from pg_class where oid = wanted.relation), 'usage') then
        clause := format('%s t where true', wanted.relation::regclass);
        relation := wanted.relation;
        names_check := outdex.name_check(wanted.relation);
    else
        clause := format('%s t where (%s) %s', relation::regclass, wanted.bounds,
                         case when has_column_privilege(relation, 'tableoid', 'select')
                              then format('and t.tableoid = %L', wanted.relation) end);
    end if;
end $$;

-- At most `most` keys of a refill of the kind `keys`, after the first `done`.
create or replace function outdex.next_refill_keys(the_refill bigint, done bigint, most int) returns text[]
language plpgsql stable as $$
begin
    return array(select key from outdex.refill_keys, unnest(keys) with ordinality k (key, place)
                 where refill = the_refill and page between (done / 1000)::int and ((done + most) / 1000)::int
                   and page * 1000::bigint + place between done + 1 and done + most
                 order by page, place);
end $$;

-- For a refill of the kind `vanished`: a query that takes an array of keys as $1, and gives those that lie within the
-- refill's bounds and name no row.
--
-- For a tenant that must be followed first, the query gives null. For a tenant that cannot be read at all, it gives no
-- keys: that tenant gets another refill when it comes back.
create or replace function outdex.vanished_query(refill bigint) returns text language plpgsql stable as $$
declare
    wanted outdex.refills;
    known outdex.tables;
    source regclass;
begin
    select * into wanted from outdex.refills where number = refill;
    select * into known from outdex.tables where id = wanted.table_id;
    if not found then
        return null;
    elsif wanted.tenant is not null then
        return format(
            'select case when pg_catalog.bool_and(is_known) is not false or %L then coalesce('
            'pg_catalog.array_agg("outdex key") filter (where is_known and texts is null), ''{}'') end '
            'from outdex.tenant_rows(%s, array(select key from pg_catalog.unnest($1::text[]) key '
            'where (key::text[])[1] = %L), ''{}'', 0, true)',
            exists (select from outdex.tenants
                    where (table_id, schema) = (known.id, wanted.tenant) and problem is not null),
            known.id, wanted.tenant);
    end if;

    source := outdex.relation_of(known.spec);
    return outdex.checking_names((known.layout).queries.names_check, format(
        'select array(select "outdex key" from (select "outdex key" from pg_catalog.unnest($1::text[]) "outdex key", '
        'lateral (select %s) typed where (%s) is not false offset 0) bounded '
        'where not exists (select from %s t where %s offset 0))',
        outdex.typed_key(source, outdex.present_identity(known.spec)), wanted.bounds, source,
        outdex.key_match(source, outdex.present_identity(known.spec), 't')));
end $$;

-- About how many rows the table has, in all its partitions or tenants, going by the server's statistics.
create or replace function outdex.estimate_rows(the_table int) returns bigint language sql stable as $$
    select coalesce(sum(greatest(reltuples, pg_stat_get_live_tuples(c.oid))), 0)::bigint
    from (select outdex.relation_of(spec)::oid from outdex.tables where id = the_table
          union all
          select relation from outdex.tenants where table_id = the_table) r (root),
         outdex.family_of(root) member join pg_class c on c.oid = member
    where relkind = 'r'
$$;
