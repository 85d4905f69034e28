-- An index has a live copy, under its own name, and during a rebuild a second one.
create table outdex.copies (
    id int generated always as identity primary key,
    index text not null,
    definition jsonb not null,
    live boolean not null,
    relation text not null,               -- the table's name, in the definition's schema
    keyed boolean not null,               -- the key's B-tree exists
    built boolean not null default false, -- it has been complete
    readers text[],                       -- the transactions whose snapshots may be older than that
    created_at timestamptz not null default now(),
    unique (index, live)
);

-- One for each source of a copy. Times here and in the marks are the source's, in microseconds since 1970.
create table outdex.feeds (
    copy int references outdex.copies on delete cascade,
    source text,
    lanes text[] not null,           -- Kafka partitions, or with no broker the source's name
    has_history boolean not null,    -- the copy reads the source's records from their beginning
    since bigint not null,           -- the copy is not complete before it has reached this time
    swept bigint not null default 0, -- entries below this version are gone
    retired boolean not null default false,
    primary key (copy, source)
);

-- The serial is compared and swapped by each batch. It is in the key so that the newest row is found at once, however
-- many dead ones a held snapshot keeps.
create table outdex.progress (
    copy int references outdex.copies on delete cascade,
    lane text,
    serial bigint default 0,
    next_offset bigint not null,       -- negative: start at the end
    read_at bigint not null default 0, -- deletes published after this time, in milliseconds, may not have been read
    marks jsonb not null default '{}', -- source -> high-water mark
    saved_at timestamptz not null default now(),
    primary key (copy, lane, serial)
) with (autovacuum_vacuum_scale_factor = 0);

create table outdex.tombstones (
    copy int,
    source text collate "C",
    digest uuid,
    version bigint,
    primary key (copy, source, digest, version)
);

create table outdex.parked (
    copy int references outdex.copies on delete cascade,
    source text collate "C", -- empty if the message names none
    digest uuid,
    id bigint not null,
    identity jsonb,
    version bigint not null,
    sqlstate text not null,
    error text not null,
    key bytea,
    value bytea,
    kafka_partition int,
    kafka_offset bigint,
    parked_at timestamptz not null default now(),
    primary key (copy, source, digest)
);

-- Why a worker or a steward could not go on with a copy.
create table outdex.troubles (
    copy int references outdex.copies on delete cascade,
    stage text,
    message text not null,
    met_at timestamptz not null default now(),
    primary key (copy, stage)
);
