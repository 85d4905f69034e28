-- Each source's last heartbeat. The version is in the key for the same reason as the serial of outdex.progress.
create table outdex.heartbeats (
    source text,
    version bigint,
    lineage text not null,
    snapshot text not null,
    "time" bigint not null,
    as_of bigint not null,
    roster bigint not null, -- names the state of outdex.vouchers that goes with it
    primary key (source, version)
) with (autovacuum_vacuum_scale_factor = 0);

-- The heartbeat speaks for a lane of this table once that has taken the mark with the version `since`.
create table outdex.vouchers (
    source text,
    source_table text,
    since bigint, -- null while the table gets marks of its own
    -- The last heartbeat of the rest before. It stands until a mark says more.
    earlier_since bigint,
    earlier outdex.heartbeats,
    primary key (source, source_table)
);

-- The newest dead letter that was discarded. Until a resync has passed it, the build does not know all rows.
create table outdex.discards (
    copy int references outdex.copies on delete cascade,
    source text,
    version bigint not null,
    primary key (copy, source)
);
