-- The store's part of planning an index. The source has drafted a definition. This adds what only the store can tell,
-- such as the types of computed columns, or refuses the index. It tries things out on an empty table, outdex.probe_row,
-- and `apply` rolls all of that back.

-- The collation that sorts in this store as the input's collation does in the source. Null stands for this database's
-- default.
create or replace function outdex.plan_collation(input jsonb, line anyelement) returns text language plpgsql as $$
declare
    chosen text := input->>'collation';
begin
    if chosen is null and coalesce(input->>'locale' = outdex.default_locale(), true) then
        return null;
    end if;
    chosen := coalesce(chosen, (
        select outdex.collation_name(oid) from pg_collation c
        where outdex.locale_of(to_jsonb(c)) = input->>'locale' and collisdeterministic
          and collencoding in (-1, pg_char_to_encoding(current_setting('server_encoding')))
        order by oid limit 1));
    if to_regcollation(chosen) is null then
        perform outdex.refuse(
            line, format('the store lacks the collation %sof column "%s"', chosen || ' ', input->>'name'),
            format('In the store, run `%screate collation %s (%s)`',
                   (select format('create schema %I; ', place) from unnest((parse_ident(chosen))[:1]) place
                    where to_regnamespace(quote_ident(place)) is null),
                   coalesce(chosen, quote_ident('like_' || regexp_replace(input->>'locale', '\W', '_', 'g'))),
                   input->>'recipe'));
    end if;
    return chosen;
end $$;

-- Checks that the store has an input's type and collation, and adds the column to outdex.probe_row. Returns the item
-- for the definition's `inputs`.
create or replace function outdex.plan_column(input jsonb, line anyelement) returns jsonb language plpgsql as $$
declare
    collated text := outdex.plan_collation(input, line);
begin
    if to_regtype(input->>'type') is null then
        perform outdex.refuse(line, format('the store lacks the type %s of column "%s"', input->>'type',
                                      input->>'name'),
                              'Create the type or its extension there, or cast the column under `derive`');
    end if;
    perform outdex.note_mistake(
        line, format('type %s is %s in the source, but %s in the store', key, input->'types'->>key, value),
        'Make the two alike, or cast the column under `derive`')
    from jsonb_each_text(outdex.describe_types(array[input->>'type'])) where value <> input->'types'->>key;
    perform outdex.add_probe_column(input->>'name', input->>'type', collated);
    return jsonb_strip_nulls(jsonb_build_object('name', input->'name', 'type', input->'type', 'collation', collated,
                                                'source_collation', input->'collation'));
end $$;

-- Runs a statement over outdex.probe_row with the file's search path, and returns its error, or null.
create or replace function outdex.objection_to(statement text) returns text language plpgsql as $$
begin
    perform set_config('search_path', (select search_path from outdex.installation where part = 'store'), true);
    execute statement;
    raise sqlstate '@SQLSTATE_UNDO@';
exception when others then
    if sqlstate <> '@SQLSTATE_UNDO@' and not outdex.is_mistake(sqlstate) then
        raise;
    end if;
    return case when sqlstate <> '@SQLSTATE_UNDO@' then sqlerrm end;
end $$;

-- The same for a statement over outdex.probe, an empty table with the shape that the definition gives an index table.
create or replace function outdex.objection_in_table(definition jsonb, statement text) returns text language sql as $$
    select outdex.objection_to(outdex.table_creation(definition, 'outdex.probe') || '; ' || statement)
$$;

-- Returns {type, collation, is_set} for an expression of the file, and notes a mistake unless it is immutable.
create or replace function outdex.plan_result(alias text, sql text, setting text, line anyelement) returns jsonb
language plpgsql as $$
declare
    report jsonb := outdex.probe_expression('store', alias, sql, setting, line);
    result jsonb := report->'columns'->0;
    is_set boolean := report->'has_set';
begin
    -- PostgreSQL itself tells whether an expression is immutable when we try to index it. It refuses to index a set at
    -- all, so for a set we look at the functions.
    if outdex.has_clock_literal(sql, report) or (report->'reads_session_value')::boolean or (case when is_set
        then exists (select from pg_proc
                     where oid = any (outdex.texts(report->'functions')::oid[]) and provolatile <> 'i')
             or (report->'casts_through_text')::boolean and exists (
                 select from outdex.types_handled(report) where typcategory in ('D', 'T') or typname = 'money')
        else outdex.objection_to(format(E'alter table outdex.probe_row rename to %1$I; '
                                        'create index on outdex.%1$I (((%2$s\n) is null))', alias, sql))
                 ~* 'immutable' end)
    then
        perform outdex.note_mistake(line, setting || ' is not immutable, so its value could change with no write',
                                    'Leave out the clock and the settings: for example, write `at time zone ''UTC''`');
    end if;
    return jsonb_strip_nulls(jsonb_build_object(
        'type', outdex.portable_type((result->>'type')::oid, (result->>'modifier')::int),
        'collation', outdex.collation_name((result->>'collation')::oid), 'is_set', is_set));
end $$;

-- Returns {schema, relation} for the index table.
create or replace function outdex.plan_place(definition jsonb, line anyelement) returns jsonb language plpgsql as $$
declare
    part text[] := outdex.split_name(definition->>'name');
    own outdex.builds := (select c from outdex.builds c
                          where index = plan_place.definition->>'name' and live);
    home text := coalesce(part[1], own.definition->>'schema',
                          (select schemas[1] from outdex.installation i where i.part = 'store'), 'public');
begin
    if octet_length(part[2]) > 63 or home = 'outdex' then
        perform outdex.refuse(line, 'an index table''s name has at most 63 bytes, and is not in the schema outdex',
                              'Choose another name');
    elsif to_regnamespace(quote_ident(home)) is null or not has_schema_privilege(home, 'create') then
        perform outdex.refuse(line, format('the store has no schema "%s" in which role %s may create a table', home,
                                           current_user), 'Create the schema, or grant CREATE on it');
    elsif own.id is null and to_regclass(format('%I.%I', home, part[2])) is not null
          and not outdex.is_leftover(format('%I.%I', home, part[2])::regclass) then
        perform outdex.refuse(
            line, format('the store already has a table %s.%s, which is not this index''s', home, part[2]),
            'Give the index another name, or drop that table');
    end if;
    return jsonb_build_object('schema', home, 'relation', part[2]);
end $$;

-- Completes the source's draft, in which `columns` has only names and `compute` only names and SQL. `index` is the
-- index as the file has it, and gives `readers`, `also_index` and the lines for mistakes.
create or replace function outdex.plan_store(definition jsonb, index jsonb) returns jsonb language plpgsql as $$
declare
    lines jsonb := index->'lines';
    alias text := definition->>'alias';
    inputs jsonb := '[]';
    computed jsonb := '[]';
    entry jsonb;
    line jsonb;
    objection text;
begin
    perform outdex.check_parse_trees('store');
    drop table if exists outdex.probe_row;
    create table outdex.probe_row ();
    for entry in select jsonb_array_elements(definition->'inputs') loop
        inputs := inputs || outdex.plan_column(
            entry || jsonb_build_object('recipe', definition->'collation_recipes'->(entry->>'name')), lines->'name');
    end loop;
    for entry, line in select c, index->'compute'->(n::int - 1)->'line'
                       from jsonb_array_elements(definition->'compute') with ordinality e (c, n) loop
        entry := entry || outdex.plan_result(alias, entry->>'sql', 'compute ' || (entry->>'name'), line);
        computed := computed || entry;
        perform outdex.add_probe_column(entry->>'name', entry->>'type', entry->>'collation');
        if jsonb_array_length(jsonb_path_query_array(computed, '$[*] ? (@.is_set == true)')) > 1 then
            perform outdex.refuse(line, 'more than one computed column returns a set', 'Give each an index of its own');
        elsif (entry->'is_set')::boolean then
            objection := outdex.objection_to(format('select distinct %I from outdex.probe_row', entry->>'name'));
        end if;
    end loop;
    if definition->>'where' is not null then
        entry := outdex.plan_result(alias, definition->>'where', '`where`', lines->'where');
        if entry->>'type' <> 'boolean' or (entry->'is_set')::boolean then
            perform outdex.note_mistake(lines->'where', '`where` is not one boolean', 'Write a condition');
        end if;
    end if;

    perform outdex.note_mistake(
        lines->'name', format('the %s has another definition in the store than in the source', key),
        'Make the two alike, or use it under `derive`')
    from jsonb_each(outdex.shared_definitions(definition)) where value <> definition->'shared_definitions'->key;

    definition := (definition - 'collation_recipes' - 'shared_definitions')
                  || outdex.plan_place(definition, lines->'name');
    definition := definition || jsonb_build_object(
        'inputs', inputs, 'compute', computed,
        'columns', array(select c - '{sql, is_set, source_collation}'::text[]
                         from jsonb_array_elements_text(definition->'columns') with ordinality n (name, place)
                         join jsonb_array_elements(inputs || computed) c on c->>'name' = name order by place));
    perform outdex.check_unique(definition, lines->'unique');
    perform outdex.check_readers(index->'readers', definition->>'schema', lines->'readers');
    objection := coalesce(
        objection,
        outdex.objection_to(format('create index on outdex.probe_row (%s)', outdex.key_order(definition))),
        case when definition ? 'hash_partitions' then outdex.objection_to(format(
            'create table outdex.probe (like outdex.probe_row) partition by hash (%I)',
            outdex.first_key_name(definition))) end);
    if objection is not null then
        perform outdex.refuse(lines->'key', 'this key cannot be indexed: ' || objection,
                              'Under `compute`, cast it to a type that sorts, such as text or jsonb');
    end if;
    perform outdex.check_further_indexes(definition, index->'also_index', lines->'also_index');
    perform outdex.check_replaceable(c, plan_store.definition, lines->'name') from outdex.builds c
    where c.index = plan_store.definition->>'name' and live and c.definition <> plan_store.definition;
    perform outdex.stop_at_mistakes();
    return definition;
end $$;

-- Calls outdex.plan_store(), and returns {definition} or {mistakes}.
create or replace function outdex.try_store(definition jsonb, index jsonb) returns jsonb language plpgsql as $$
declare
    detail text;
begin
    perform outdex.check_parse_trees('store');  -- Here, the rollback does not make it run again for the next index.
    begin
        definition := outdex.plan_store(definition, index);
        -- The rollback gives up the locks. With many indexes in the file, the transaction would hold too many.
        raise sqlstate '@SQLSTATE_UNDO@';
    exception when sqlstate '@SQLSTATE_UNDO@' then
        return jsonb_build_object('definition', definition);
    end;
exception when sqlstate '@SQLSTATE_REFUSED@' then
    get stacked diagnostics detail = pg_exception_detail;
    return jsonb_build_object('mistakes', detail::jsonb);
end $$;
