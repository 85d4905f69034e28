-- The tables of unique indexes; see sql/routines/store/unique/. In all of them, a `key` has the texts of a key's
-- values, and `hash` is the same for keys that are equal.

-- The two statements that outdex.claim() runs for a build. Writing them takes longer than all the rest of a claim.
create table outdex.claim_statements (
    build int primary key references outdex.builds on delete cascade,
    width int not null,        -- the number of columns in the key
    key_reading text not null, -- gives the hash and the key for the caller's texts, $1
    entry_lookup text not null -- gives whether an entry has the key $1
);

-- A claim holds a key until the build covers its token. It has no foreign key, which would slow every claim down.
create table outdex.claims (
    build int not null,
    hash bigint, -- null, as the key is, if the claim is a "fence", which holds every key
    key text[],
    source text not null,
    token text,  -- null in a fence that `apply` has yet to give a token
    made_at timestamptz not null default clock_timestamp()
) with (autovacuum_vacuum_scale_factor = 0);
create index claims_hash on outdex.claims (build, hash);

-- The keys of rows that have no entry because they were parked.
create table outdex.parked_keys (
    build int not null references outdex.builds on delete cascade,
    hash bigint, -- null, as the key is, if the row's key is not known
    key text[],
    source text collate "C" not null,
    digest uuid, -- names the row, as in a dead letter; null for a key that any row with an unknown key may have
    version bigint not null
);
create index parked_keys_hash on outdex.parked_keys (build, hash);
create index parked_keys_row on outdex.parked_keys (build, source, digest);

-- The keys whose entries a batch has changed, each as the text of its array. Null stands for all keys.
create table outdex.key_notes (
    build int not null,
    keys text[]
) with (autovacuum_vacuum_scale_factor = 0);
create index key_notes_build on outdex.key_notes (build);

-- The keys that several rows have.
create table outdex.duplicate_keys (
    build int not null references outdex.builds on delete cascade,
    hash bigint not null,
    key text[] not null
);
create index duplicate_keys_hash on outdex.duplicate_keys (build, hash);

-- These have no primary key, and deletes would fail in a database that publishes all of its tables.
alter table outdex.claims replica identity full;
alter table outdex.parked_keys replica identity full;
alter table outdex.key_notes replica identity full;
alter table outdex.duplicate_keys replica identity full;

-- The digests of the lineages that the source has had during a unique build's life; see outdex.judge_tokens().
alter table outdex.build_sources add lineages text[] not null default '{}';
