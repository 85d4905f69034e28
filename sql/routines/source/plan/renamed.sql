-- The setting `renamed`. A column keeps its published name, while each shard or tenant may have it under either of two
-- names. Specs, messages and stores have the published names. Captures, fingerprints and queries have the "present"
-- names, which are those in the catalogs. Reads catalogs only.

-- The published name counts for as long as the table has such a column. It is also the result if neither exists.
create or replace function outdex.present_name(relation oid, renamed jsonb, name text) returns text
language plpgsql stable as $$
begin
    if (renamed ? name) is not true then
        return name;
    end if;
    return coalesce((select present from unnest(outdex.column_names(relation)) present
                     where present = name or lower(present collate "default") = lower(renamed->>name)
                     order by present = name desc, present = renamed->>name desc limit 1), name);
end $$;

create or replace function outdex.present_names(spec outdex.spec, names text[]) returns text[]
language plpgsql stable as $$
begin
    return case when spec.renamed is null then names else array(
        select outdex.present_name(outdex.table_in(spec.schema_name, spec.table_name), spec.renamed, name)
        from unnest(names) name) end;
end $$;

create or replace function outdex.present_identity(spec outdex.spec) returns text[] language plpgsql stable as $$
begin
    return outdex.present_names(spec, spec.identity);
end $$;

-- The inverse of outdex.present_name().
create or replace function outdex.published_name(relation oid, renamed jsonb, present text) returns text
language plpgsql stable as $$
begin
    return case when renamed is null then present else coalesce(
        (select min(name) from jsonb_object_keys(renamed) name
         where outdex.present_name(relation, renamed, name) = present), present) end;
end $$;

-- The names, together with the other name of each that is under `renamed`.
create or replace function outdex.with_other_names(spec outdex.spec, names text[]) returns text[]
language plpgsql stable as $$
begin
    return case when spec.renamed is null then names else names || array(
        select unnest(array[key, value] || outdex.present_names(spec, array[key])) from jsonb_each_text(spec.renamed)
        where key = any (names) or lower(value) in (select lower(name collate "default") from unnest(names) name)) end;
end $$;

-- The file's SQL may use either name of a renamed column. If it uses a name that this table lacks, this gives the
-- select list of a subquery that can stand in for the table, and otherwise null. The list has the columns that the SQL
-- mentions. If the SQL may read a whole row, it has all columns, under their published names.
create or replace function outdex.stand_in_columns(spec outdex.spec, sql text, may_read_whole_row boolean) returns text
language sql stable as $$
    select string_agg(format('%I.%I as %I', spec.table_name, source, alias), ', ' order by place, alias)
    from outdex.table_in(spec.schema_name, spec.table_name) relation, outdex.column_names(relation) present,
         lateral (select array(select token from outdex.tokens(sql) where kind in ('word', 'quoted'))) w (words),
         unnest(present) with ordinality c (source, place), lateral (
             select other from unnest(outdex.with_other_names(spec, array[source])) other
             where other = any (words) and (other = source or other <> all (present))
             union
             select outdex.published_name(relation, spec.renamed, source) where may_read_whole_row) a (alias)
    having bool_or(alias <> source)
$$;

-- How the SQL uses the table's name: in a FROM list, or as a value, which is a whole row.
create or replace function outdex.uses_of_table_name(spec outdex.spec, sql text, out is_joined boolean,
                                                     out is_whole_row boolean) language sql immutable as $$
    select coalesce(bool_or(is_in_from), false),
           coalesce(bool_or(not is_in_from and (next is distinct from '.' or after_next = '*')), false)
    from (select token, lead(token) over w as next, lead(token, 2) over w as after_next,
                 coalesce(lag(token) over w in ('from', 'join', 'only')
                          or lag(token) over w = ',' and lead(kind) over w in ('word', 'quoted'), false) as is_in_from
          from outdex.tokens(sql) window w as (order by place)) t
    where token = spec.table_name
$$;

-- A WITH clause that hides the table behind such a subquery.
create or replace function outdex.stand_in_clause(spec outdex.spec, columns text) returns text
language sql immutable as $$
    select format('with %1$I as not materialized (select %2$s from %3$I.%1$I) ', spec.table_name, columns,
                  spec.schema_name)
$$;

-- The SQL of a derived column, for the names that this table has now.
create or replace function outdex.derive_sql(spec outdex.spec, name text) returns text language plpgsql stable as $$
declare
    expression text := spec.derive->>name;
begin
    if spec.renamed is null or expression is null then
        return expression;
    end if;
    return coalesce((
        select format(E'(%sselect %s\nfrom (select %s) %I)',
                      case when is_joined then outdex.stand_in_clause(spec, columns) end, expression, columns,
                      spec.table_name)
        from outdex.uses_of_table_name(spec, expression),
             outdex.stand_in_columns(spec, expression, is_whole_row or is_joined) columns
        where columns is not null), expression);
end $$;

-- The same for the SQL of a `watch`.
create or replace function outdex.watch_sql(spec outdex.spec, sql text) returns text language plpgsql stable as $$
declare
    columns text := case when spec.renamed is not null then outdex.stand_in_columns(spec, sql, false) end;
begin
    return case when columns is null then sql
                else format(E'%sselect * from (%s\n) declared', outdex.stand_in_clause(spec, columns), sql) end;
end $$;

-- The spec's form of `renamed`, for a table that has these columns. It notes the mistakes in that setting.
create or replace function outdex.plan_renamed(settings jsonb, relation regclass) returns jsonb language plpgsql as $$
declare
    columns text[] := outdex.column_names(relation);
    renamed jsonb := (select jsonb_object_agg(outdex.unquoted(entry->>'name'), outdex.unquoted(entry->>'to'))
                      from jsonb_array_elements(settings->'renamed') entry);
begin
    perform outdex.note_mistake(entry->'line', format('renamed %s: %s', name, cause), remedy)
    from jsonb_array_elements(settings->'renamed') entry, outdex.unquoted(entry->>'name') name, lateral (values
        (outdex.present_name(relation, renamed, name) <> all (columns),
         format('table %s has neither "%s" nor "%s"', relation, name, renamed->>name),
         'Write the name that the index has exactly, and then the new name. Its columns are '
         || array_to_string(columns, ', ')),
        (renamed ? (renamed->>name) or exists (select from jsonb_each_text(renamed)
                                               where value = renamed->>name and key <> name),
         format('"%s" stands twice under `renamed`', renamed->>name), 'Give each column two names of its own')
    ) m (is_mistake, cause, remedy) where is_mistake;
    return renamed;
end $$;

-- Whether all that has happened between two fingerprints is that columns have taken their other names, so that no
-- record has changed. Changes that were noted under the `old` layout must also keep their meaning under the `new`.
create or replace function outdex.is_mere_rename(spec outdex.spec, known outdex.fingerprint, present outdex.fingerprint,
                                                 old outdex.layout, new outdex.layout) returns boolean
language plpgsql stable as $$
declare
    unrenamed outdex.fingerprint := present;
begin
    if spec.renamed is null or known.columns = present.columns or new.problem is not null
       or exists (select from unnest(old.columns || new.columns) where fault is not null) then
        return false;
    end if;
    unrenamed.columns := array(
        select row(c.relation, c.number, coalesce(was.name, c.name), c.type, c.modifier, c.collation_id,
                   c.is_required_key, c.writer)::outdex.column_fact
        from unnest(present.columns) c left join unnest(known.columns) was
            on (was.relation, was.number) = (c.relation, c.number) and c.relation = old.captures[1].relation
               and was.name = any (outdex.with_other_names(spec, array[c.name])));
    return coalesce(
        (known.files, known.triggers) = (present.files, present.triggers)
        and outdex.changed_kinds(known, unrenamed, old.captures) = '{}'
        and (old.traces, old.definitions) is not distinct from (new.traces, new.definitions)
        and array(select row(position, relation, noted) from unnest(old.captures))
            = array(select row(position, relation, noted) from unnest(new.captures)), false);
end $$;
