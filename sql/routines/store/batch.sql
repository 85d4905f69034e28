-- What the indexer runs for each batch of records. Touches an index table, outdex.tombstones,
-- outdex.dead_letter_records and outdex.progress.

-- An SQL array of all values of a change's flags that have every bit of `present` and no bit of `absent`. A statement
-- tests once whether a batch's flags overlap it, and so PostgreSQL can skip a part that no record needs.
create or replace function outdex.flag_combinations(present int, absent int) returns text language sql immutable as $$
    select format('%L::int8[]', array_agg(flags)) from generate_series(0, @CHANGE_ALL_FLAGS@) flags
    where flags & (present | absent) = present
$$;

-- Writes the one statement that applies a batch. The batch has at most one record for each row. The parameters are
-- arrays with one element for each record: the sources, the versions, the flags (see common/pg/constants.h), and the
-- texts of each input. For `keeps`, see outdex.entry_changes().
--
-- Besides changing the entries, the statement writes tombstones, and deletes the rows' earlier dead letters. A
-- tombstone remembers the version of a record that left no entry, so that an older record which comes late cannot bring
-- the entry back. The statement returns how many records were newer than what the build had.
--
-- Reading "outdex removed" in the final SELECT makes PostgreSQL delete the old entries before it inserts the new ones.
-- A unique index that a user has added needs that order.
--
-- "outdex lock" never runs, but PostgreSQL takes its lock before any other. So a batch that has to wait for a swap
-- holds no lock on the table meanwhile. If it held the lock of a reader, the swap would deadlock with it.
create or replace function outdex.batch_statement(build outdex.builds, keeps boolean) returns text
language sql stable as $outer$
    select format($$
with "outdex lock" as (select from %7$s for key share), %1$s, %2$s,
"outdex buried" as (
    insert into outdex.tombstones select %3$s, source, %4$s, version from "outdex keys" b
    where flags & @CHANGE_IS_UNMARKED@::int8 <> 0 and %5$s on conflict do nothing
), "outdex cleared" as (
    delete from outdex.dead_letter_records where ctid = any (array(
        select t.ctid from "outdex keys" b, lateral (
            select ctid from outdex.dead_letter_records t
            where build = %3$s and t.source = b.source and digest = %4$s offset 0) t
        where exists (select from outdex.dead_letter_records where build = %3$s)))
)
select case when $3::int8[] operator(pg_catalog.&&) %6$s then (select pg_catalog.count(*) from "outdex keys")
            else pg_catalog.cardinality($3::int8[]) end,
       (select pg_catalog.count(*) from "outdex removed")$$,
        outdex.entry_changes(build, keeps),
        (select string_agg(format('%I as (%s)', name, statement), ', ') from outdex.entry_change_followers(build)),
        build.id, outdex.identity_digest(build.definition),
        case when keeps or outdex.is_sparse(build.definition)
             then '(source, version) not in (select _source, _version from "outdex came")'
             else 'flags & @CHANGE_EXISTS@::int8 = 0 and $3::int8[] operator(pg_catalog.&&) '
                  || outdex.flag_combinations(@CHANGE_IS_UNMARKED@, @CHANGE_EXISTS@) end,
        outdex.flag_combinations(@CHANGE_IS_LATE@, 0), outdex.table_of(build))
$outer$;

-- A statement with the same parameters that works out every value of the new entries, and writes nothing. If it fails
-- for a record, that record is to blame and not the store.
create or replace function outdex.evaluation_statement(build outdex.builds) returns text language sql stable as $$
    select format('with %s select pg_catalog.count(pg_catalog.pg_column_size("outdex came".*)) from "outdex came"',
                  outdex.entry_changes(build, false))
$$;

-- This store's descriptions of the functions and text search objects that an index's SQL uses.
create or replace function outdex.shared_definitions(definition jsonb) returns jsonb language sql stable as $$
    select outdex.describe_definitions(outdex.dependencies_of_store_sql(outdex.store_sql_of(definition), 'store'))
$$;

-- The same for a build, together with the types of its inputs that are not built in.
create or replace function outdex.input_types(build_id int) returns jsonb language sql stable as $$
    select outdex.describe_types(array(select type from outdex.inputs_of(definition)))
           || case when outdex.store_sql_of(definition) <> '{}' then outdex.shared_definitions(definition) else '{}' end
    from outdex.builds where id = build_id
$$;

-- A query for the highest value of the identity's first column; see indexer/new_rows.h. Null unless that is an integer.
create or replace function outdex.max_identity_query(build outdex.builds) returns text language sql stable as $$
    select format('select coalesce(pg_catalog.max(%I), 0) from %s', name, outdex.table_of(build))
    from outdex.identity_parts(build.definition)
    where place = 1 and to_regtype(type) in ('int4'::regtype, 'int8'::regtype)
$$;

-- A COPY for rows that have no entries yet. Each line has a row's inputs, its source and its version. It is null if an
-- entry is anything else than that, or if more than the index table must learn of new entries, as an export must.
create or replace function outdex.copy_statement(build outdex.builds) returns text language sql stable as $$
    select format('copy %s (%s, _source, _version) from stdin', outdex.table_of(build),
                  string_agg(quote_ident(name), ', ' order by place))
    from outdex.inputs_of(build.definition)
    having not exists (select from outdex.computed_columns(build.definition))
       and not outdex.is_sparse(build.definition)
       and not exists (select from outdex.entry_change_followers(build)
                       where name not in ('outdex removed', 'outdex added'))
$$;

-- One of the statements above. Writing a statement takes milliseconds, so an indexer asks for each only when it first
-- needs it. The text is empty if the build has no statement of that kind, and null if the build is gone.
create or replace function outdex.build_statement(build_id int, kind text) returns text language plpgsql stable as $$
begin
    return (select coalesce(case kind when 'replacing' then outdex.batch_statement(c, false)
                                      when 'keeping' then outdex.batch_statement(c, true)
                                      when 'evaluation' then outdex.evaluation_statement(c)
                                      when 'max_identity' then outdex.max_identity_query(c)
                                      when 'copy' then outdex.copy_statement(c) end, '')
            from outdex.builds c where id = build_id);
end $$;

-- Returns {generation, builds}, which indexer/build.c decodes. Live builds come first. A swap locks the tables in that
-- order too, so a batch and a swap cannot deadlock.
create or replace function outdex.builds_to_write() returns json language sql stable as $$
    select json_build_object(
        'generation', (select generation from outdex.installation where part = 'store'),
        'builds', array(
            select jsonb_build_object(
                'id', id, 'index', index, 'built', built, 'definition', definition, 'types', outdex.input_types(c.id),
                'sources', (select json_object_agg(source, has_history) from outdex.build_sources
                            where build = c.id and not retired),
                'has_error', exists (select from outdex.build_errors where build = c.id and stage = 'worker'),
                'lanes', array(select to_json(p) from outdex.progress p where build = c.id))
            from outdex.builds c order by live desc, id))
$$;

-- Records, for `status`, the error that holds up a build. `at_stage` is `worker` or `maintenance`. A null cause clears
-- the error.
create or replace function outdex.note_build_error(build_id int, at_stage text, cause text, is_lock boolean)
returns void language sql as $$
    delete from outdex.build_errors where build = build_id and stage = at_stage;
    insert into outdex.build_errors (build, stage, message, is_lock)
    select id, at_stage, cause, is_lock from outdex.builds
    where id = build_id and cause is not null
    on conflict do nothing;
$$;

-- Like outdex.save_progress(), but it only checks the serials and moves them on. It is for the transaction of a share:
-- see indexer/shares.h. That need not be durable, since the batch's own transaction commits later.
create or replace function outdex.hold_lanes(lanes jsonb) returns void language plpgsql as $$
declare
    given outdex.progress;
begin
    for given in select * from jsonb_populate_recordset(null::outdex.progress, lanes) loop
        update outdex.progress set serial = serial + 1
        where (build, lane, serial) = (given.build, given.lane, given.serial);
        if not found then
            raise exception 'the index''s progress was moved by another process' using errcode = '@SQLSTATE_FENCED@';
        end if;
    end loop;
    set local synchronous_commit = off;
end $$;

-- Saves the lanes' positions and marks, in the batch's transaction. `lanes` is a list of rows of outdex.progress, each
-- with the serial that the worker last saw. If another worker has taken over a lane, the serial has moved on, and the
-- whole batch fails. Returns the store's generation.
create or replace function outdex.save_progress(lanes jsonb, durable boolean) returns bigint language plpgsql as $$
declare
    given outdex.progress;
begin
    for given in select * from jsonb_populate_recordset(null::outdex.progress, lanes) loop
        update outdex.progress
        set serial = serial + 1, next_offset = given.next_offset, read_at = given.read_at, marks = given.marks,
            moved_at = now()
        where build = given.build and lane = given.lane and serial = given.serial;
        if not found then
            raise exception 'the index''s progress was moved by another process' using errcode = '@SQLSTATE_FENCED@';
        end if;
    end loop;
    if not durable then
        set local synchronous_commit = off;
    end if;
    return (select generation from outdex.installation where part = 'store');
end $$;
