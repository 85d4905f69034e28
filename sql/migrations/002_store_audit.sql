-- How far the audit of a live build has come. An index with several stores is audited from the first of them.
create table outdex.audits (
    copy int primary key references outdex.copies on delete cascade,
    created_at timestamptz not null default now(),
    completed_at timestamptz,                    -- the end of the last pass that left the index exact
    mended bigint not null default 0,            -- source rows, in the last pass
    began_at timestamptz not null default now(), -- the rest is about the present pass
    mending bigint not null default 0,
    place jsonb,
    due_share float8 not null default 0.05,      -- the next turn is due when this much of the period has passed
    turn bigint not null default 0,              -- fences a daemon that has lost its turn
    pid int,
    held_until timestamptz not null default '-infinity'
);
insert into outdex.audits (copy) select id from outdex.copies where live and built;
