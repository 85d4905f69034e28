-- Text travels between sources and stores as UTF-8. In some server encodings, text that is converted to UTF-8 and back
-- can come out changed. The relay would then look for a row under another identity than its own. These routines refuse
-- such cases. Reads catalogs only.

-- EUC_JP and EUC_TW have several codes for one Unicode character. EUC_JIS_2004 also has a single code for some pairs of
-- characters. In PostgreSQL's other server encodings, a character either comes back unchanged or fails to convert.
create or replace function outdex.has_ambiguous_encoding() returns boolean language sql stable as $$
    select getdatabaseencoding() in ('EUC_JP', 'EUC_TW', 'EUC_JIS_2004')
$$;

-- Whether the text of a type's values can have other characters than ASCII. Only built-in types are known not to.
create or replace function outdex.can_hold_text(type oid) returns boolean language sql stable as $$
    select exists (
        select from pg_type
        where oid = any (outdex.types_within(array[type])) and typtype in ('b', 'e') and typcategory <> 'A'
          and not (typnamespace = 'pg_catalog'::regnamespace
                   and (typcategory in ('B', 'D', 'G', 'I', 'N', 'T', 'V')
                        or typname in ('uuid', 'bytea', 'macaddr', 'macaddr8', 'pg_lsn'))))
$$;

-- Says why these columns cannot be a source table's identity, or gives null. A tenant's identity also has its schema.
create or replace function outdex.obstacle_in_encoding(relation oid, names text[]) returns text
language plpgsql stable as $$
begin
    return (
        select format(E'%s, but in the encoding %s some text does not come back from UTF-8 unchanged.\n'
                      '%s, or convert the database to UTF8', cause, getdatabaseencoding(), remedy)
        from (select format('the column %s of table %s names rows and can hold text', attname, relation::regclass),
                     'Use a number or a uuid instead'
              from pg_attribute where attrelid = relation and attname = any (names) and outdex.can_hold_text(atttypid)
              union all
              select format('the schema %s names rows', nspname), 'Rename it'
              from pg_class c join pg_namespace n on n.oid = relnamespace
              where c.oid = relation and names[1] = '_schema'
                and nspname <> convert_from(convert_to(nspname, 'UTF8'), 'UTF8')
             ) o (cause, remedy)
        where outdex.has_ambiguous_encoding() order by cause limit 1);
end $$;

-- Returns {mistakes}, with one if this store would alter an index's text. Text from a source that has the store's own
-- encoding stays as it is.
create or replace function outdex.check_store_encoding(definition jsonb, source_encoding text, line int) returns jsonb
language sql stable as $$
    select jsonb_build_object('mistakes', array(
        select jsonb_build_object(
            'line', line, 'remedy', 'Use a store with the encoding UTF8',
            'cause', format('the store has the encoding %s, which would alter some text of the column %s',
                            getdatabaseencoding(), min(name)))
        from jsonb_to_recordset(definition->'inputs') i (name text, type text)
        where outdex.has_ambiguous_encoding() and source_encoding <> getdatabaseencoding()
          and outdex.can_hold_text(to_regtype(type))
        having count(*) > 0))
$$;
