-- What a batch of records does for a unique index, besides changing entries. Touches outdex.claims, outdex.parked_keys
-- and outdex.key_notes.

-- Further items for outdex.entry_change_followers().
--
-- A key that loses its entry is not free at once. When a row's identity changes, its delete and its insert are separate
-- records, which may come in different lanes. So the key gets a claim whose token has the record's version as its
-- moment. Once the build covers that token, it has the rest of the transaction too.
--
-- A loading build does none of this. Workers keep their statements for a while, so the statement itself looks at how
-- far the build has come.
create or replace function outdex.unique_followers(build outdex.builds) returns table (name text, statement text)
language sql stable as $outer$
    select name, format(
        template, build.id, outdex.identity_digest(build.definition), outdex.stored_key(build.definition),
        outdex.keys_of_entries(build.definition, '"outdex went"', ', t._source collate "C" as source'),
        outdex.keys_of_entries(build.definition, '"outdex came"', ', t._source collate "C" as source'))
    from (values
        ('outdex unparked', $$
            delete from outdex.parked_keys where ctid = any (array(
                select t.ctid from "outdex keys" b, lateral (
                    select ctid from outdex.parked_keys t
                    where build = %1$s and t.source = b.source and digest = %2$s offset 0) t
                where exists (select from outdex.parked_keys where build = %1$s)))
            returning hash, key collate "C", source$$),
        ('outdex keys went', $$select %3$s, source from (%4$s) k
            union all select * from "outdex unparked" where hash is not null$$),
        ('outdex keys came', $$select %3$s, source from (%5$s) k$$),
        ('outdex keys held', $$
            insert into outdex.claims (build, hash, key, source, token)
            select %1$s, hash, key, source, pg_catalog.concat(source, '::', version)
            from (select * from "outdex keys went" except select * from "outdex keys came") k
            join (select source collate "C", pg_catalog.max(version) from "outdex keys" group by 1) b (source, version)
                 using (source)
            where (select keyed from outdex.builds where id = %1$s) and exists (select from "outdex keys went")$$),
        ('outdex keys noted', $$
            insert into outdex.key_notes
            select %1$s, pg_catalog.array_agg(key::text)
            from (select key from "outdex keys went" union all select key from "outdex keys came") k
            where (select built from outdex.builds where id = %1$s) having pg_catalog.count(*) > 0$$)
    ) f (name, template)
    where outdex.is_unique(build.definition)
$outer$;

-- A column of a parked record. `readable` has the columns that could be read.
create or replace function outdex.parked_field(readable jsonb, name text) returns text language plpgsql immutable as $$
begin
    if (readable ? name) is not true then
        raise no_data_found;
    end if;
    return readable->>name;
end $$;

-- The columns of a dead letter's record, from its key and its value; see docs/message-format.md. Null if this database
-- cannot read them.
create or replace function outdex.parked_row(letter outdex.dead_letter_records) returns jsonb
language plpgsql immutable as $$
declare
    value jsonb;
begin
    value := convert_from(letter.value, 'UTF8')::jsonb;
    return letter.identity || case when jsonb_typeof(value->'row') = 'object' then value->'row' else value end;
exception when data_exception then
    return null;
end $$;

-- A query for the stored keys of the parked row $1. PostgreSQL evaluates only the columns that the key and `where` use,
-- so whatever fails in the others does not matter.
create or replace function outdex.parked_key_query(definition jsonb) returns text language sql stable as $$
    select format('select distinct %s from (%s) k', outdex.stored_key(definition), outdex.keys_of_entries(
        definition, format('(%s)', outdex.entries_query(definition, 'select ' || string_agg(
            format('outdex.parked_field($1, %1$L)::%2$s %3$s as %1$I', name, type, 'collate ' || collation_name),
            ', ' order by place)))))
    from outdex.inputs_of(definition)
$$;

-- A parked row has no entry, and still has its key. This records the keys of new dead letters. They stay until the
-- row's next record comes, even if the dead letter is discarded.
--
-- If `where` fails for a row, the row counts as matching. If the key's own SQL fails, the row has no key. If the record
-- lacks a column of the key, the row may have the key of any of its source's claims that are alive. They include the
-- claim that its old entry has just left. Those keys are all held until no row's key is unknown any more.
create or replace function outdex.hold_parked_keys(serving outdex.builds, letters outdex.dead_letter_records[])
returns void language plpgsql as $$
declare
    queries text[] := array[outdex.parked_key_query(serving.definition),
                            outdex.parked_key_query(serving.definition - 'where')];
    letter outdex.dead_letter_records;
    query text;
    is_unknown boolean;
    unsure_sources text[] := '{}';
    ended text[];
begin
    perform set_config('search_path', outdex.search_path_of('store'), true);
    foreach letter in array letters loop
        foreach query in array queries loop
            begin
                is_unknown := false;
                execute pg_catalog.format('insert into outdex.parked_keys select $2, *, $3, $4, $5 from (%s) k', query)
                using outdex.parked_row(letter), serving.id, letter.source, letter.digest, letter.version;
                exit;
            exception when others then
                if sqlstate ~ '^(08|40|53|55|57|58|XX)' then
                    raise;  -- This is an outage, and says nothing about the row.
                end if;
                is_unknown := sqlstate = 'P0002';
            end;
        end loop;
        if is_unknown then
            insert into outdex.parked_keys (build, source, digest, version)
            values (serving.id, letter.source, letter.digest, letter.version);
            unsure_sources := pg_catalog.array_remove(unsure_sources, letter.source) || letter.source;
        end if;
    end loop;
    perform pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
    if unsure_sources = '{}' then
        return;
    end if;
    ended := outdex.ended_tokens(serving.id, array(select distinct token from outdex.claims where build = serving.id));
    insert into outdex.parked_keys
    select build, hash, key, source collate "C", null::uuid, 0 from outdex.claims
    where build = serving.id and hash is not null and source = any (unsure_sources)
      and token not in (select unnest(ended))
    except
    select * from outdex.parked_keys where build = serving.id and digest is null;
end $$;

-- Whether a row of outdex.parked_keys still holds its key.
create or replace function outdex.holds_key(parked outdex.parked_keys) returns boolean language plpgsql stable as $$
begin
    return parked.digest is not null or exists (
        select from outdex.parked_keys where build = parked.build and hash is null and source = parked.source);
end $$;
