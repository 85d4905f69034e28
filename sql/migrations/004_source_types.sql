-- Gives specs, layouts and fingerprints real types, merges outdex.captures into outdex.tables, and renames what had
-- more than one name.

-- An entry under the file's `watch`.
create type outdex.watch as (
    schema_name text,
    table_name text,
    sql text,      -- selects the identities of the rows that the row `changed` touches
    is_own boolean -- a tenant that has a table of this name watches that table instead
);

-- What `apply` has declared for a table.
create type outdex.spec as (
    schema_name text,    -- with has_tenants, a pattern such as tenant_*
    table_name text,
    has_tenants boolean,
    is_tenant boolean,   -- it is the spec of a pattern, made specific to one tenant
    identity text[],     -- for tenants, it begins with _schema
    columns text[],      -- those to publish
    derive jsonb,        -- {column: SQL expression}
    watches outdex.watch[],
    topic text,          -- null with no broker
    topic_partitions int,
    store_sql text[],    -- those expressions of its indexes' `compute` and `where` that use users' definitions
    pattern text,        -- for a tenant, the `schema_name` of its pattern
    excluded_schemas text[], -- patterns for the schemas that are no tenants; null if there are none
    renamed jsonb        -- {published name: the other name that the column may have}; null if there are none
);

-- A B-tree that a query needs. The keys and the predicate are SQL, as CREATE INDEX takes them.
create type outdex.lookup as (relation oid, keys text[], predicate text);

-- A table whose changes alter an indexed table's derived columns. All of its SQL reads the row `changed`.
create type outdex.watched_table as (
    position int,             -- of its capture
    schema_name text,
    table_name text,
    traced_sql text[],        -- each selects the identities of some of the rows that a change touches
    obstacle text,            -- why those may not be all, or null. Then one of the next two makes up for it:
    declared_sql text,        -- the file's `watch`
    refill_conditions text[], -- a change for which one of these holds causes a refill
    query text,               -- the relay's query, which is made of those
    lookups outdex.lookup[]
);

create type outdex.published_column as (
    name text,
    type text,           -- as a store has it
    collation_name text,
    sql text,            -- gives the text of its value
    fault text           -- why it cannot be published at present, or null
);

-- How the changes to one table are noted, whether by a trigger or by a route from the WAL.
create type outdex.capture as (
    position int,    -- 0 for the indexed table, and from 1 to 99 for those that it watches
    relation oid,
    noted text[],    -- the columns that make up the key of a change
    compared text[], -- an update that changes none of these is ignored
    -- Only a tenant's captures have the rest.
    capture_id int,
    home text,       -- the relation's schema, with which its keys begin
    routine text,    -- the trigger's function
    suffix text      -- the end of the trigger's name
);

-- The generated SQL that reads a table. sql/routines/source/publish/queries.sql describes each query.
create type outdex.queries as (
    key_names text[],
    value_names text[],
    rows_sql text,
    range_sql text,
    keys_sql text,
    first_page_sql text,
    next_page_sql text,
    row_clause text,
    names_check text,
    types_check text
);

-- What a spec comes to under the present catalogs: what can be published, what must be captured, and how to read it.
create type outdex.layout as (
    problem text,                   -- why nothing can be published, or null
    is_wal boolean,                 -- the captures are routes, and not triggers
    has_partitions boolean,         -- the table or a watched table is partitioned
    reads_any_column boolean,       -- a `derive` reads a whole row, or calls a function that may
    has_dynamic_functions boolean,  -- see sql/routines/source/refill/seen_reads.sql
    columns outdex.published_column[],
    captures outdex.capture[],
    watched outdex.watched_table[],
    types oid[],                    -- the enums and composite types that the values depend on
    names name[],                   -- of the other objects that they depend on, and the schemas in which to look
    schemas name[],
    words name[],                   -- those of its joins' SQL. A new column of such a name may hide another
    definitions text,               -- outdex.definitions_digest() of those
    named_objects oid[],            -- outdex.named_objects() at the end of the inspection
    traces text[],                  -- the digests of its requests in outdex.traces
    trace_state text,               -- outdex.state_of_traces() of those
    queries outdex.queries
);

create type outdex.file_fact as (relation oid, file oid, persistence "char", is_detaching boolean);

create type outdex.trigger_fact as (
    relation oid,
    is_for_truncate boolean,
    version text, -- changes when the trigger or the route is replaced or altered
    is_always_on boolean
);

create type outdex.column_fact as (
    relation oid,
    number int2,
    name text,
    type oid,
    modifier int,
    collation_id oid,
    is_required_key boolean, -- it is in the identity, and is NOT NULL
    writer text              -- the transaction that last wrote its catalog row; null if the column is not read
);

-- Any other fact. outdex.take_fingerprint() lists the kinds. The state is only ever compared for equality.
create type outdex.fact as (kind text, object oid, state text);

-- All that can change a table's records without firing a row trigger, as it was at one moment. Each array is sorted.
create type outdex.fingerprint as (
    history text, -- the cluster and its timeline; null for a tenant
    files outdex.file_fact[],
    triggers outdex.trigger_fact[],
    columns outdex.column_fact[],
    others outdex.fact[]
);

create function outdex.migrated_spec(old jsonb) returns outdex.spec language sql strict as $$
    select jsonb_populate_record(null::outdex.spec, old || jsonb_build_object(
        'schema_name', old->'schema', 'table_name', old->'table', 'topic_partitions', old->'partitions',
        'has_tenants', old ? 'has_tenants', 'is_tenant', old ? 'is_tenant', 'store_sql', '[]'::jsonb,
        'watches', array(select jsonb_build_object('schema_name', watch->'schema', 'table_name', watch->'table',
                                                   'sql', watch->'sql', 'is_own', watch ? 'is_own')
                         from jsonb_array_elements(old->'watch') watch)))
$$;

create function outdex.migrated_layout(old jsonb, spec outdex.spec) returns outdex.layout language sql strict as $$
    select jsonb_populate_record(null::outdex.layout, jsonb_build_object(
        'problem', old->'problem', 'is_wal', old ? 'is_wal',
        'has_partitions', coalesce(old->'has_partitions', 'false'),
        'reads_any_column', coalesce(old->'reads_any_column', 'false'),
        'columns', array(
            select jsonb_build_object('name', name, 'type', old->'columns'->name, 'sql', old->'values'->name,
                                      'collation_name', old->'collations'->name, 'fault', old->'faults'->name)
            from jsonb_object_keys(coalesce(old->'columns', '{}') || coalesce(old->'faults', '{}')) name
            order by name collate "C"),
        'captures', coalesce(old->'hooks', '[]'), 'types', coalesce(old->'types', '[]'),
        'has_dynamic_functions', false, 'names', '[]'::jsonb, 'schemas', '[]'::jsonb, 'traces', '[]'::jsonb,
        'watched', array(
            select jsonb_build_object('schema_name', schema_name, 'table_name', table_name, 'declared_sql', sql,
                                      'position', ordinality, 'query', old->'watches'->(ordinality::int - 1))
            from unnest(spec.watches) with ordinality
            where not spec.has_tenants and ordinality <= jsonb_array_length(old->'watches')),
        'queries', jsonb_build_object(
            'key_names', old->'key_names', 'value_names', old->'value_names', 'rows_sql', old->'texts',
            'range_sql', old->'range', 'keys_sql', old->'key_texts',
            'first_page_sql', coalesce(old->'scan_first', old->'first_page'),
            'next_page_sql', coalesce(old->'scan_next', old->'next_page'), 'row_clause', old->'row')))
$$;

-- An old fact is a kind and its values, joined by spaces. The name of a column may have spaces itself.
create function outdex.migrated_fingerprint(old text[]) returns outdex.fingerprint language sql strict as $$
    with fact as (
        select text, word[1] as kind, word, cardinality(word) as last
        from unnest(old) text, string_to_array(text, ' ') word
    )
    select (select substr(text, length('history ') + 1) from fact where kind = 'history'),
           array(select row(word[2]::oid, word[3]::oid, word[4]::"char", word[5]::boolean)::outdex.file_fact
                 from fact where kind = 'file' order by 1),
           array(select row(word[2]::oid, kind = 'truncation', array_to_string(word[3:last - 1], ' '),
                            word[last] = 'A')::outdex.trigger_fact
                 from fact where kind in ('trigger', 'truncation') order by 1),
           array(select row(word[2]::oid, word[3]::int2, array_to_string(word[7:last - 1], ' '), word[4]::oid,
                            word[5]::int, word[6]::oid, word[last]::boolean,
                            (select s.word[4] from fact s where s.kind = 'stamp' and s.word[2:3] = c.word[2:3])
                        )::outdex.column_fact
                 from fact c where kind = 'column' order by 1),
           array(select row('table', word[2]::oid, word[4])::outdex.fact from fact where kind = 'table'
                 union
                 select row('owner', word[2]::oid, word[3])::outdex.fact from fact where kind = 'table'
                 union
                 select row(kind, part[1]::oid, part[2])::outdex.fact
                 from fact, regexp_match(text, '^\S+(?: (\d+))?(?: (.*))?$') part
                 where kind not in ('history', 'file', 'trigger', 'truncation', 'column', 'stamp', 'table')
                 order by 1)
$$;

-- These triggers name columns that are about to change. `apply` adds them again.
drop trigger if exists note_tampering on outdex.tables;
drop trigger if exists note_tampering on outdex.tenants;

-- Capture ids come in blocks of 100: first the table's own, and then one for each table that it watches.
alter sequence outdex.hook_block rename to capture_ids;

alter table outdex.tables
    alter spec type outdex.spec using outdex.migrated_spec(spec),
    add capture_id int,                            -- the first of its block
    add layout outdex.layout,
    add fingerprint outdex.fingerprint,            -- of the catalogs that the layout and the refills account for
    add log bigint,                                -- changes when the topic has lost records
    add sweep bigint not null default 0,           -- the first version of the last complete full refill
    add saved_version bigint not null default 0,   -- the sink held this version when a refill last saved its cursor
    add kept_columns text[] not null default '{}', -- published only because live builds still read them
    add kept_for text[] not null default '{}';     -- the stores of those builds
update outdex.tables t
set capture_id = c.hook, layout = outdex.migrated_layout(c.layout, t.spec),
    fingerprint = outdex.migrated_fingerprint(c.facts), log = c.log, sweep = c.sweep, saved_version = c.resynced_to
from outdex.captures c where c.id = t.id;
alter table outdex.tables
    alter capture_id set default nextval('outdex.capture_ids'), alter capture_id set not null, alter log set not null;
drop table outdex.captures cascade;

alter table outdex.tenants
    alter spec type outdex.spec using outdex.migrated_spec(spec),
    alter layout type outdex.layout using outdex.migrated_layout(layout, outdex.migrated_spec(spec)),
    alter facts type outdex.fingerprint using outdex.migrated_fingerprint(facts);
drop function outdex.migrated_spec, outdex.migrated_layout, outdex.migrated_fingerprint;

alter table outdex.tenants rename id to table_id;
alter table outdex.tenants rename facts to fingerprint;
alter table outdex.tenants rename parts to relations;
alter table outdex.tenants rename others to other_objects;
alter table outdex.tenants rename owed to deferred_keys;
alter table outdex.tenants rename lacks to lacking_columns;

alter table outdex.parts rename to partitions;
alter table outdex.partitions rename id to table_id;
alter table outdex.partitions alter file type oid using file::oid;

alter table outdex.rests rename to idle_tables;
alter table outdex.routes rename id to table_id;
alter table outdex.routes rename hook to capture_id;
alter table outdex.spool rename hook to capture_id;
-- The column outdex.outbox.hook also holds a capture id. It keeps its name, because triggers that were written for it
-- must go on working while the upgrade runs.
