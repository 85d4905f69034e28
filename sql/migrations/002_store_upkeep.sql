-- When each source of an unfinished build last got further. Marks come even while it is stuck, so their times do not tell.
create table outdex.movements (
    copy int references outdex.copies on delete cascade,
    source text,
    place text not null,
    moved_at timestamptz not null default now(),
    primary key (copy, source)
);
