-- What `status` needs in order to name the cause of a delay, and the audit's last finding.
alter table outdex.build_errors add is_lock boolean not null default false; -- the work gave up waiting for a lock
alter table outdex.progress add moved_at timestamptz not null default now();
alter table outdex.audits
    add found_rows bigint not null default 0, -- source rows that had wrong entries, in the last pass that found any
    add found_at timestamptz;
