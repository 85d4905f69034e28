-- Tells a database from a copy that has taken its address; see common/pg/lineage.h. Touches outdex.lineages.

-- Returns 'cluster:database:timeline'. A restored dump has another cluster or database, and a promoted standby has
-- another timeline.
create or replace function outdex.lineage() returns text language plpgsql security definer
set search_path = pg_catalog, pg_temp as $$
begin
    return format('%s:%s:%s', outdex.cluster_id(), (select oid from pg_database where datname = current_database()),
                  outdex.timeline());
end $$;

-- `struct lineage` in common/pg/lineage.h explains the members. `reached_by` is the address of the caller's connection.
create or replace function outdex.lineage_state(role text, reached_by text) returns json language sql as $$
    select json_build_object(
        'lineage', here, 'prefix', prefix, 'broker', broker, 'has_moved', home <> here,
        'has_other_address', address <> md5(reached_by), 'has_seen_other', other_seen_since is not null,
        'is_copy', is_copy, 'has_foreign_topics', has_foreign_topics)
    from outdex.lineage() here left join outdex.lineages on part = role
$$;

-- Refuses a file that has another kafka.prefix than the one that was applied. The topics' names are stored in the
-- database, so in a copy such a file would still reach the original's topics.
create or replace function outdex.check_prefix(role text, wanted text) returns void language plpgsql as $$
begin
    perform outdex.refuse(0, format('the %s was applied with %s, but this file has %s', role,
                                    coalesce('kafka.prefix ' || nullif(prefix, ''), 'no broker'),
                                    coalesce('kafka.prefix ' || nullif(wanted, ''), 'no broker')),
                          'Restart with the file that was applied. If the database is a copy, run `outdex apply` with '
                          'this file to make it an installation of its own')
    from outdex.lineages where part = role and prefix <> wanted;
end $$;

-- Records that another database is at work under this one's name. A promoted standby may run beside its old primary for
-- up to five minutes, and must still take over once that is gone. Any other database that runs beside its original is a
-- copy, and from then on only `apply` lets it take over.
create or replace function outdex.note_other_at_work(role text) returns void language sql security definer
set search_path = pg_catalog, pg_temp as $$
    update outdex.lineages
    set other_seen_since = coalesce(other_seen_since, now()),
        is_copy = coalesce(other_seen_since < now() - interval '5 min', false)
                  or substring(home from '^.*:') <> substring(outdex.lineage() from '^.*:')
    where part = role and not is_copy
$$;

-- Records, only for `status`, that a relay has found another database's marks in this source's topics.
create or replace function outdex.note_foreign_topics() returns void language sql security definer
set search_path = pg_catalog, pg_temp as $$
    update outdex.lineages set has_foreign_topics = true where part = 'source' and not has_foreign_topics
$$;

-- Records that a daemon has found no other database at work under this one's name. A null `broker_id` leaves the
-- recorded Kafka cluster as it is.
create or replace function outdex.claim_stream(role text, reached_by text, broker_id text) returns void language sql
security definer set search_path = pg_catalog, pg_temp as $$
    update outdex.lineages set home = here, address = case home when here then address else md5(reached_by) end,
                               broker = coalesce(broker_id, broker), other_seen_since = null, is_copy = false,
                               has_foreign_topics = false
    from outdex.lineage() here
    where part = role and (home <> here or other_seen_since is not null or has_foreign_topics
                           or broker is distinct from coalesce(broker_id, broker))
$$;

-- The last step of `apply` in a database. It returns null, which reports no change.
create or replace function outdex.settle_lineage(role text, new_prefix text, reached_by text) returns jsonb
language sql as $$
    insert into outdex.lineages as l (part, prefix, home, address)
    values (role, new_prefix, outdex.lineage(), md5(reached_by))
    on conflict (part) do update set prefix = excluded.prefix, home = excluded.home, address = excluded.address,
                                     other_seen_since = null, is_copy = false
    where (l.prefix, l.home, l.address) <> (excluded.prefix, excluded.home, excluded.address)
       or l.other_seen_since is not null;
    select null::jsonb
$$;
