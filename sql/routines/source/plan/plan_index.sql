-- Turns an index of the file into a definition, or refuses it. Its expressions are tried on outdex.probe_row, a table
-- that has the columns which the index can read. `apply` rolls all of this back.

-- Makes outdex.probe_row with the source table's columns and the derived ones. A tenant's columns get the shared types.
create or replace function outdex.make_probe_row(spec outdex.spec, shared_types outdex.published_column[])
returns void language plpgsql as $$
begin
    drop table if exists outdex.probe_row;
    execute format('create table outdex.probe_row (%s like %s)',
                   case when spec.is_tenant then '_schema text collate "C",' end, outdex.relation_of(spec));
    perform outdex.run_now(array(
        select format('alter table outdex.probe_row rename %I to %I', present, name)
        from jsonb_object_keys(spec.renamed) name,
             outdex.present_name(outdex.relation_of(spec), spec.renamed, name) present where present <> name));
    perform outdex.add_probe_column(name, type, collation_name) from unnest(outdex.derived_types(spec, false))
    where name <> all (outdex.column_names(to_regclass('outdex.probe_row')));
    perform outdex.run_statements(array(
        select format('alter table outdex.probe_row alter %I type %s %s using null', name, type,
                      'collate ' || collation_name)
        from pg_attribute join unnest(shared_types) on name = attname::text
        where attrelid = to_regclass('outdex.probe_row') and attnum > 0
          and (outdex.portable_type(atttypid, atttypmod), outdex.collation_name(attcollation))
              is distinct from (type, collation_name)));
    perform outdex.add_stand_in(name) from jsonb_object_keys(spec.derive) name;
end $$;

-- Adds a column in place of one whose SQL has a mistake, so that using its name is not reported as a second mistake. It
-- has a type that no real column has.
create or replace function outdex.add_stand_in(name text) returns void language sql as $$
    select outdex.add_probe_column(name, 'gtsvector', null)
    where name <> all (outdex.column_names(to_regclass('outdex.probe_row')))
$$;

create or replace function outdex.depends_on_enum_order(report jsonb) returns boolean language sql stable as $$
    select exists (select from outdex.types_handled(report) where typtype = 'e') and (
        (report->'compares_rows')::boolean
        or exists (select from pg_proc where oid = any (outdex.texts(report->'functions')::oid[])
                   and proname ~ '^(enum|array|record)_(lt|le|gt|ge|cmp|smaller|larger|first|last|range|sort)$')
        or exists (select from pg_type where typtype = 'e'
                   and oid = any (outdex.types_within(outdex.texts(report->'least_or_greatest_of')::oid[]))))
$$;

-- Checks an expression of `compute` or `where`, and returns the columns that it reads. If it has a name, it is added to
-- outdex.probe_row for the expressions that follow. `alias` is the name by which it may refer to the table.
create or replace function outdex.plan_expression(alias text, name text, sql text, setting text, line anyelement)
returns text[] language plpgsql as $$
declare
    report jsonb;
    result jsonb;
    uses outdex.dependency[];
    reader regproc;
    detail text;
begin
    if exists (select from pg_attribute
               where attrelid = to_regclass('outdex.probe_row') and atttypid = 'gtsvector'::regtype
                 and strpos(lower(sql), lower(attname)) > 0) then
        perform outdex.add_stand_in(name);
        return null;
    end if;
    report := outdex.probe_expression('source', alias, sql, setting, line);
    result := report->'columns'->0;
    uses := outdex.dependencies_of_report(report, 'source');
    reader := (select min(via) from unnest(uses) u where kind = 'relation' or (kind, u.name) = ('dynamic', 'execute'));
    if (report->'reads_other_rows')::boolean or (report->'reads_whole_row')::boolean
       or (report->'reads_system_column')::boolean then
        perform outdex.refuse(line, setting || ' has a subquery, an aggregate, a system column or the whole row',
                              'It may read only columns of the row: work the rest out under `derive`');
    elsif exists (select from unnest(uses) where kind = 'session' and via is not null) then
        perform outdex.refuse(line, format('%s is not immutable: it %s', setting, outdex.describe_session_read(uses)),
                              'Leave out the clock and the settings');
    elsif reader is not null then
        perform outdex.refuse(line, format('%s calls the function %s, which may read a table',
                                           setting, reader), 'Call it under `derive`');
    elsif outdex.depends_on_enum_order(report) then
        perform outdex.refuse(line, setting || ' depends on an enum''s order, but in an index table an enum is text',
                              'List the labels with IN (...)');
    elsif name = any (outdex.column_names(to_regclass('outdex.probe_row'))) then
        perform outdex.refuse(line, setting || ' has the name of another column', 'Rename it');
    elsif name is not null then
        perform outdex.add_probe_column(name, format_type((result->>'type')::oid, (result->>'modifier')::int),
                                        outdex.collation_name((result->>'collation')::oid));
    end if;
    return outdex.texts(report->'reads'->to_regclass('outdex.probe_row')::oid::text);
exception when sqlstate '@SQLSTATE_REFUSED@' then
    get stacked diagnostics detail = pg_exception_detail;
    perform outdex.keep_mistakes(detail), outdex.add_stand_in(name);
    return null;
end $$;

-- One of a definition's `inputs`: a published column that the index reads, as a store must know it.
create or replace function outdex.plan_input(name text, line anyelement) returns jsonb language plpgsql as $$
declare
    input pg_attribute := (select a from pg_attribute a
                           where attrelid = to_regclass('outdex.probe_row') and attname = name);
    store_type text := outdex.portable_type(input.atttypid, input.atttypmod);
begin
    if exists (select from pg_type where oid = any (outdex.types_within(array[input.atttypid]))
               and typnamespace = 'pg_catalog'::regnamespace and typname ~ '^(reg|aclitem|pg_(?!lsn|snapshot))') then
        perform outdex.note_mistake(line, format('column "%s" has type %s, which means nothing in another database',
                                                 name, input.atttypid::regtype), 'Cast it to text under `derive`');
    end if;
    return jsonb_strip_nulls(jsonb_build_object(
        'name', name, 'type', store_type, 'collation', outdex.collation_name(input.attcollation),
        'types', nullif(outdex.describe_types(array[store_type]), '{}'),
        'locale', case when input.attcollation = 'default'::regcollation then outdex.default_locale() end));
end $$;

-- {column of outdex.probe_row: the options of CREATE COLLATION that sort as it does}, for a store that lacks the
-- collation. The catalogs' columns differ between versions of PostgreSQL, so they are read as JSON.
create or replace function outdex.collation_recipes() returns jsonb language plpgsql stable as $$
begin
    return (
        select coalesce(jsonb_object_agg(attname, concat_ws(', ',
            'provider = ' || case provider when 'i' then 'icu' when 'b' then 'builtin' else 'libc' end,
            'locale = ' || quote_literal(coalesce(
                case when provider <> 'c' then coalesce(entry->>'colllocale', entry->>'colliculocale',
                                                        entry->>'datlocale', entry->>'daticulocale') end,
                entry->>'collcollate', entry->>'datcollate')),
            'rules = ' || quote_literal(coalesce(entry->>'collicurules', entry->>'daticurules')),
            case when not collisdeterministic then 'deterministic = false' end)), '{}')
        from pg_attribute join pg_collation c on c.oid = attcollation
        join pg_database d on datname = current_database(),
             lateral (select case collprovider when 'd' then to_jsonb(d) else to_jsonb(c) end) e (entry),
             coalesce(entry->>'collprovider', entry->>'datlocprovider', 'c') provider
        where attrelid = to_regclass('outdex.probe_row'));
end $$;

-- As much of an index's definition as a source can tell, with its `warnings`.
create or replace function outdex.plan_index(spec outdex.spec, shared_types outdex.published_column[], index jsonb)
returns jsonb language plpgsql as $$
declare
    place text := 'table ' || outdex.relation_of(spec);
    lines jsonb := index->'lines';
    published text[];
    known text[];
    used text[] := '{}';
    entry jsonb;
    keys text[];
    columns text[];
    inputs text[];
begin
    perform outdex.make_probe_row(spec, shared_types);
    published := outdex.column_names(to_regclass('outdex.probe_row'));
    for entry in select jsonb_array_elements(index->'compute') loop
        used := used || outdex.plan_expression(spec.table_name, outdex.unquoted(entry->>'name'), entry->>'sql',
                                               'compute ' || (entry->>'name'), entry->'line');
    end loop;
    if index ? 'where' then
        used := used || outdex.plan_expression(spec.table_name, null, index->>'where', '`where`', lines->'where');
    end if;

    known := outdex.column_names(to_regclass('outdex.probe_row'));
    keys := array(select outdex.find_column(k->>'name', known, place, lines->'key')
                  from jsonb_array_elements(index->'key') k);
    if array_remove(keys, null) <> outdex.without_repeats(keys) then
        perform outdex.note_mistake(lines->'key', 'the key names a column twice', 'Name each once');
    end if;
    columns := outdex.without_repeats(keys || case when index->>'include' = 'all' then known else array(
        select outdex.find_column(name, known, place, lines->'include')
        from unnest(outdex.texts(index->'include')) name) end || spec.identity);
    if (columns || used) && '{_source, _version}' then
        perform outdex.note_mistake(lines->'name', 'the column names _source and _version are reserved',
                                    'Leave the column out, or give it another name under `derive`');
    end if;
    inputs := outdex.without_repeats(spec.identity || array(
        select name from unnest(published) name where name = any (columns || used) order by name collate "C"));

    return jsonb_build_object(
        'alias', spec.table_name, 'identity', spec.identity, 'columns', columns, 'where', index->'where',
        'collation_recipes', outdex.collation_recipes(),
        'shared_definitions',
        outdex.describe_definitions(outdex.dependencies_of_store_sql(outdex.store_sql_of(index), 'source')),
        'inputs', array(select outdex.plan_input(name, lines->'name') from unnest(inputs) name),
        'compute', array(select jsonb_build_object('name', outdex.unquoted(c->>'name'), 'sql', c->'sql')
                         from jsonb_array_elements(index->'compute') c),
        'key', array(select jsonb_build_object('name', keys[n], 'descending', k->'descending')
                     from jsonb_array_elements(index->'key') with ordinality e (k, n)),
        'warnings', array(select format('index %s: the key column %s is an enum, which an index table holds as text. '
                                        '`outdex get` keeps its order, but your own SQL sorts its labels as text',
                                        index->>'name', attname)
                          from pg_attribute join pg_type t on t.oid = outdex.base_type(atttypid)
                          where attrelid = to_regclass('outdex.probe_row') and attname = any (keys) and typtype = 'e'));
end $$;
