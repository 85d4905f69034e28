-- The audit's schedule. Touches outdex.audits.
--
-- A pass compares a whole index with its sources, and is spread over the audit's period. It is done in time slices of
-- about a second. Any daemon may take the audit's lease for the next slice, and goes on where the last slice stopped.

-- How many rows are known to be wrong. The present pass meets the last pass's rows again, so the two are not added.
create or replace function outdex.unmended_rows(audit outdex.audits) returns bigint language sql immutable as $$
    select greatest(audit.unmended, audit.unmended_so_far + audit.unmended_in_retry)
$$;

-- A build that has just been loaded has every row right, which counts as a pass.
create or replace function outdex.count_build_as_audit(build_id int) returns void language sql as $$
    insert into outdex.audits (build, completed_at) values (build_id, now()) on conflict do nothing
$$;

-- Call this during a swap that copies the rows into the live table, while both builds exist. A rebuild usually mends
-- all drift. But if the live table has triggers, those may be the cause, and they fire on the copied rows too. So the
-- count of wrong rows is kept, and the next pass is due at once.
create or replace function outdex.carry_drift(serving outdex.builds, fresh_id int) returns void language sql as $$
    insert into outdex.audits (build, completed_at, unmended, drift_found_at, due_share, began_at)
    select fresh_id, completed_at, outdex.unmended_rows(a), drift_found_at, 0, 'epoch' from outdex.audits a
    where build = serving.id and outdex.unmended_rows(a) > 0 and exists (
        select from pg_trigger where not tgisinternal and tgenabled <> 'D' and tgrelid in (
            select outdex.table_of(serving)::regclass
            union select relid from pg_partition_tree(outdex.table_of(serving))))
    on conflict do nothing
$$;

-- The builds that are audited from this store: the live builds of the indexes that name it first and are not being
-- rebuilt.
create or replace function outdex.audited_builds() returns setof outdex.builds language sql stable as $$
    select * from outdex.builds c
    where live and built and definition->'stores'->>0 = (select name from outdex.installation where part = 'store')
      and not exists (select from outdex.builds next where next.index = c.index and not next.live)
$$;

-- Takes the lease of the audit that is due and has waited longest, or returns null if none is due. Times that lie too
-- far ahead were written before the clock was set back.
create or replace function outdex.begin_audit_slice(period interval, own_pid int) returns json language plpgsql as $$
declare
    audit outdex.audits;
    epoch bigint;
begin
    insert into outdex.audits (build) select id from outdex.audited_builds()
    where id not in (select build from outdex.audits) on conflict do nothing;

    select * into audit from outdex.audits
    where build in (select id from outdex.audited_builds())
      and now() not between began_at and began_at + period * due_share
      and paused_until not between now() and now() + interval '10 min'
      and not outdex.lease_is_held('@AUDIT_LEASE@' || build)
    order by paused_until limit 1 for no key update skip locked;
    if found then
        epoch := outdex.hold_lease('@AUDIT_LEASE@' || audit.build, null, own_pid, '@AUDIT_LEASE_SECONDS@ s');
    end if;
    if epoch is null then
        return null;
    end if;

    update outdex.audits set began_at = least(began_at, now()) where build = audit.build returning * into audit;
    return (select json_build_object(
                'build', id, 'epoch', epoch, 'index', index, 'definition', definition, 'place', audit.place,
                'sources', array(select source from outdex.build_sources where build = id and not retired order by 1),
                'elapsed_ms', (extract(epoch from now() - audit.began_at) * 1000)::bigint)
            from outdex.builds where id = audit.build);
end $$;

-- Records rows with wrong entries as soon as they are found, and before they are mended. A pass's findings add up.
create or replace function outdex.note_audit_finding(build_id int, wrong_rows bigint) returns void language sql as $$
    update outdex.audits
    set found_rows = wrong_rows + case when found_at >= began_at then found_rows else 0 end, found_at = now()
    where build = build_id
$$;

-- Call this before the end of each slice. A slice that has not `succeeded` is done again, and then counts its rows
-- again, so its count is kept apart.
create or replace function outdex.note_audit_drift(build_id int, held bigint, wrong_rows bigint, succeeded boolean)
returns void language sql as $$
    select outdex.renew_lease('@AUDIT_LEASE@' || build_id, held);
    update outdex.audits set unmended_so_far = unmended_so_far + case when succeeded then wrong_rows else 0 end,
                             unmended_in_retry = case when succeeded then 0 else wrong_rows end,
                             drift_found_at = case when wrong_rows > 0 then now() else drift_found_at end
    where build = build_id and (wrong_rows > 0 or succeeded and unmended_in_retry > 0)
$$;

-- Records the result of `verify`, which has gone through the whole index in the time that it `took`. If it left no row
-- wrong, that clears the drift that was found before it began.
create or replace function outdex.note_verified(index_name text, wrong_rows bigint, took interval) returns void
language sql as $$
    update outdex.audits a set unmended = wrong_rows, unmended_so_far = 0, unmended_in_retry = 0,
                               drift_found_at = case when wrong_rows > 0 then now() end,
                               completed_at = case when wrong_rows > 0 then completed_at else now() end
    where build = (outdex.live_build(index_name)).id
      and (wrong_rows > 0 or outdex.unmended_rows(a) > 0 and drift_found_at not between now() - took and now())
$$;

-- Saves the position, and releases the lease. The next slice is due when `next_share` of the period has passed since
-- the pass began, but not before `pause` is over. A null share leaves the schedule as it is.
create or replace function outdex.end_audit_slice(build_id int, held bigint, new_place jsonb, next_share float8,
                                                 rows_mended bigint, pause interval)
returns void language sql as $$
    select outdex.renew_lease('@AUDIT_LEASE@' || build_id, held);
    update outdex.audits set place = new_place, due_share = coalesce(next_share, due_share),
                             mending = mending + rows_mended, paused_until = now() + pause
    where build = build_id;
    select outdex.release_lease('@AUDIT_LEASE@' || build_id, held);
$$;

create or replace function outdex.end_audit_pass(build_id int, held bigint, rows_mended bigint, is_exact boolean)
returns void language sql as $$
    select outdex.renew_lease('@AUDIT_LEASE@' || build_id, held);
    update outdex.audits set completed_at = case when is_exact then now() else completed_at end,
                             unmended = case when is_exact then 0
                                             else coalesce(nullif(unmended_so_far, 0), unmended) end,
                             unmended_so_far = 0, unmended_in_retry = 0,
                             mended = mending + rows_mended, mending = 0, began_at = now(), place = null,
                             due_share = default, paused_until = now()
    where build = build_id;
    select outdex.release_lease('@AUDIT_LEASE@' || build_id, held);
$$;

-- The source's time up to which an index is complete. It is null if the index is not following that source just now,
-- because it is being built, is invalid, or meets errors.
create or replace function outdex.followed_to(index_name text, source_name text) returns bigint
language sql stable as $$
    select f.complete_to from outdex.build_states c join outdex.build_source_states f on f.build = c.id
    where c.index = index_name and f.source = source_name and c.live and c.built and c.complete
      and c.problem is null and c.recent_error is null and not c.is_outgrown
      and not exists (select from outdex.builds next where next.index = index_name and not next.live)
$$;

-- The highest version that a mark of the source has brought to the index.
create or replace function outdex.marked_version(index_name text, source_name text) returns bigint
language sql stable as $$
    select max(version) from outdex.marks
    where source = source_name and build in (select id from outdex.builds where index = index_name)
$$;
