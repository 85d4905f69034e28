-- What `capture: wal` needs of a server and of a table. PostgreSQL fails the application's updates of a published table
-- that has no replica identity, so this is also about doing no harm.

-- The columns whose old values the WAL has. Null if the table's updates would fail while it is published, because it
-- has no such column or because one of them is virtual.
create or replace function outdex.replica_identity(relation oid) returns text[] language sql stable as $$
    select case when not bool_or(attgenerated = 'v') then array_agg(attname::text order by attname) end
    from pg_class c join pg_attribute on attrelid = c.oid and attnum > 0 and not attisdropped
    where c.oid = relation and (relreplident = 'f' or exists (
        select from pg_index
        where indrelid = relation and indisvalid and indimmediate
          and case relreplident when 'd' then indisprimary when 'i' then indisreplident end
          and attnum = any ((indkey::int2[])[:indnkeyatts - 1])))
$$;

-- The partitioned tables, at any level, whose new partitions would have no replica identity. A partition is published
-- from its creation on. It inherits a primary key, but not REPLICA IDENTITY FULL or USING INDEX.
create or replace function outdex.keyless_parents(relation oid) returns setof oid language sql stable as $$
    select member from outdex.family_of(relation) member
    where (select relkind from pg_class where oid = member) = 'p'
      and not exists (select from pg_index where indrelid = member and indisprimary and indimmediate offset 0)
$$;

-- Why this server's decoding can lose changes, or null. Before the releases of May 2025, decoding could go on with
-- stale catalogs after ALTER PUBLICATION or ATTACH PARTITION. Before 15.6 and 16.2, pgoutput also sent null as a
-- column's old value if that value was the default with which the column had been added.
create or replace function outdex.obstacle_in_version(version int) returns text language sql immutable as $$
    select format(E'PostgreSQL %1$s.%2$s can lose changes in logical decoding, so `capture: wal` needs %1$s.%3$s or '
                  'later.\nInstall the latest minor version, or use `capture: trigger`',
                  major, version % 10000, first_sound)
    from (values (14, 18), (15, 13), (16, 9), (17, 5)) v (major, first_sound)
    where major = version / 10000 and version % 10000 < first_sound
$$;

-- Why the WAL does not give these columns of each changed row, or null. Each partition has a replica identity of its
-- own.
create or replace function outdex.obstacle_to_decoding(relation oid, names text[]) returns text
language sql stable as $$
    select coalesce(
        outdex.obstacle_in_version(current_setting('server_version_num')::int),
        (select format(E'table %s has no primary key, or a deferrable one, so under `capture: wal` a new partition '
                       'would have no replica identity, and its updates would fail.\nAdd a primary key, or use '
                       '`capture: trigger`', parent::regclass)
         from outdex.keyless_parents(relation) parent limit 1),
        (select format(E'the column %s of table %s is generated, so `capture: wal` does not get it.\nUse the columns '
                       'that it is made of', min(attname::text), relation::regclass)
         from pg_attribute where attrelid = relation and attname = any (names) and attgenerated <> ''
         having count(*) > 0),
        (select format(E'the replica identity of table %1$s %2$s, which `capture: wal` needs.\nRun ALTER TABLE %1$s '
                       'REPLICA IDENTITY %3$s USING INDEX with a unique index that will do', member::regclass,
                       case when held is not null then 'lacks the column ' || lacking
                            when relreplident = 'f' then 'has a virtual column, and so is missing'
                            else 'is missing' end,
                       case when virtual is null then 'FULL, or' else 'DEFAULT, or' end)
         from outdex.family_of(relation) member join pg_class c on c.oid = member, outdex.replica_identity(member) held,
              outdex.virtual_column(member, outdex.column_names(member)) virtual,
              lateral (select min(name) from unnest(array_remove(names, '_schema')) name
                       where name <> all (held)) l (lacking)
         where relkind = 'r' and (held is null or lacking is not null) order by member limit 1))
$$;

-- For a fingerprint: whether the WAL still gives what the captures need. `suspects` are the tables of a layout that has
-- faults. Any of their replica identities may be the one that was in the way, so all of them count.
create or replace function outdex.replication_facts(captures outdex.capture[], suspects oid[])
returns table (kind text, object oid, state text) language sql stable as $$
    select 'replica', null::oid, 'lacking' from unnest(captures)
    where outdex.obstacle_to_decoding(relation, noted[1 + (home is not null)::int:]) is not null
    union all
    select 'publication', null, 'unsound' where captures <> '{}' and outdex.publication_statements() <> '{}'
    union all
    select 'replica', member, outdex.replica_identity(member)::text collate "default"
    from unnest(suspects) root, outdex.family_of(root) member
    union all
    select 'replica', parent, 'keyless' from unnest(suspects) root, outdex.keyless_parents(root) parent
    union all
    select 'replica', null, 'unsound'
    where outdex.obstacle_in_version(current_setting('server_version_num')::int) is not null
$$;

-- Takes the tables out of the publication whose updates would fail. The lease's thread calls this, so that it happens
-- even while the relay is held up. The relay then notices it like any other change to the catalogs.
create or replace function outdex.free_writers() returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform outdex.run_statements(array(
        select format('alter publication outdex drop table only %s', prrelid::regclass)
        from pg_publication p join pg_publication_rel on prpubid = p.oid
        where pubname = 'outdex' and exists (table outdex.slot)
          and exists (select from outdex.family_of(prrelid) member join pg_class c on c.oid = member
                      where relkind = 'r' and outdex.replica_identity(member) is null)
          and not outdex.is_restore_connected()
        limit 50));
exception when lock_not_available or deadlock_detected or undefined_object or undefined_table
               or insufficient_privilege then
    null;
end $$;
