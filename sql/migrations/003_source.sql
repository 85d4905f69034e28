-- A resync that is running is not thrown away when its cause comes again. Another one follows it.
alter table outdex.captures add resyncs_again boolean not null default false;

-- The partitions of each table and of the tables that it watches, with what must be known of one after it is gone.
create table outdex.parts (
    id int references outdex.tables on delete cascade,
    relation oid,
    parent oid,                   -- null for the table itself
    bounds text not null,         -- a condition on the identity that is true of all its rows
    is_portable boolean not null, -- the condition means the same in a store
    file text not null,           -- its file when those bounds were noted
    had_rows boolean not null,
    primary key (id, relation)
);

-- The parts whose rows have come or gone unseen. Marks wait until they have been published.
create table outdex.rereads (
    number bigint generated always as identity primary key,
    id int not null references outdex.tables on delete cascade,
    relation oid, -- the part to scan; null if rows are gone, and so only a store can name them
    bounds text not null,
    is_portable boolean not null,
    cursor text,
    tenant text,  -- its schema, if the part is a tenant
    keys text[],  -- if only these of the tenant's rows are to be read
    lacks text[]  -- columns that the tenant's records may lack
);

-- The relay's notepad for the rows that a watched change touches, when they are too many to hold in memory.
create table outdex.touched (
    id int,
    epoch bigint,
    page int,
    keys text[] not null,
    primary key (id, epoch, page)
);

-- The tables that get no marks for now, and the version that the next stage should hold of each.
create table outdex.rests (
    name text primary key,
    since bigint not null
);

-- The schemas that a table such as tenant_*.users is in. Each is inspected and fingerprinted like a table of its own.
create table outdex.tenants (
    id int references outdex.tables on delete cascade,
    schema text collate "C",
    relation oid,                              -- null until the table that now has the name could first be followed
    homes text[] not null default '{}',        -- the schema of each hook's table
    parts oid[] not null default '{}',         -- these two are all that its fingerprint rests on
    others oid[] not null default '{}',
    stamp bigint,
    triggers text[] not null default '{}',
    due_since timestamptz default now(),       -- it must be looked at again, and marks wait for that
    tried_at timestamptz,
    has_missed boolean not null default false, -- changes to it have been passed over
    owed text[] not null default '{}',         -- the keys of more such changes, which need only be read again
    lacks text[] not null default '{}',        -- the published columns that it does not give
    problem text,                              -- why it is not followed
    fault text,                                -- why one of its columns is not published
    spec jsonb,
    layout jsonb,
    facts text[],
    primary key (id, schema)
);
create index tenants_of_note on outdex.tenants (id) where due_since is not null or problem is not null or fault is not null;
