-- Drops what is left of a damaged schema, so that the migrations can run again. It relies on none of our routines. The
-- index tables stay, and so does whatever users have built on our documented views and functions.
--
-- The setting outdex.migrations has the migrations' text, which tells our tables from any that a user has put here.
do $$
declare
    statement text;
    wait_until timestamptz := clock_timestamp() + interval '@LOCK_BUDGET_MS@ ms';
begin
    -- The tables of runners and observers may be lost, but their grants tell who they are. Only runners have a right to
    -- outdex.check_whole().
    perform set_config('outdex.runners', array_agg(rolname) filter (where is_runner)::text, true),
            set_config('outdex.observers', array_agg(rolname) filter (where not is_runner)::text, true)
    from (select rolname, bool_or(proname = 'check_whole')
          from pg_proc, aclexplode(proacl) join pg_roles r on r.oid = grantee
          where pronamespace = 'outdex'::regnamespace and proname in ('check_whole', 'damage') and grantee <> proowner
          group by rolname) holder (rolname, is_runner);

    for statement in
        with recursive captured (id) as (
            select tgrelid from pg_trigger join pg_proc p on p.oid = tgfoid
            where pronamespace = 'outdex'::regnamespace and proname ~ '^capture_\d' and tgparentid = 0
            union all select inhrelid from captured join pg_inherits on inhparent = id
        ), ours as (
            select * from pg_class where relnamespace = 'outdex'::regnamespace
            and (relkind = 'v' or current_setting('outdex.migrations') ~ format('@CREATES_OBJECT@%s\M', relname))
        )
        select text from (
            select 1, format('lock table only %s in access exclusive mode', id::regclass) from captured
            where has_table_privilege(id, 'update, delete, truncate')
            union all
            -- Users' views may depend on these two. A view that reads no table survives the drops, and the routines
            -- then give it its query again.
            select 2, format('create or replace view %s as select %s', c.oid::regclass, string_agg(
                       format('null::%s %s as %I', format_type(atttypid, atttypmod),
                              'collate ' || nullif(attcollation, 0)::regcollation, attname), ', ' order by attnum))
            from ours c join pg_attribute on attrelid = c.oid and attnum > 0
            where relname in ('indexes', 'dead_letters') and pg_has_role(relowner, 'usage') group by c.oid
            union all
            -- This view has the name of a table that the migrations create.
            select 3, 'drop view outdex.copies cascade' from ours where relname = 'copies' and relkind = 'v'
            union all
            select 3, format('drop function if exists %s cascade', oid::regprocedure) from pg_proc
            where pronamespace = 'outdex'::regnamespace
              and (proname ~ '^capture_\d' or not pg_has_role(proowner, 'usage'))
            union all
            select 4, format('drop %s if exists outdex.%I cascade',
                             case relkind when 'r' then 'table' else 'sequence' end, relname)
            from ours where relkind in ('r', 'S')
            union all
            -- A type that the routine files create has its part as its comment. It may belong to another role by now.
            select 5, format('drop type if exists outdex.%I cascade', relname) from pg_class
            where relnamespace = 'outdex'::regnamespace and relkind = 'c'
              and (oid in (select oid from ours)
                   or obj_description(reltype, 'pg_type') in ('shared', 'source', 'store'))
        ) s (step, text) order by step
    loop
        perform set_config('lock_timeout',
                           greatest(20, extract(epoch from wait_until - clock_timestamp()) * 1000)::int::text, true);
        execute statement;
    end loop;
end $$
