-- An "observer" is a role that outdex.grant_read() has equipped to run `status`, `wait`, `get` and `dlq list`. It can
-- change nothing, and sees no data of a row except in the index tables that it may read. Touches outdex.observers.
--
-- Many of our tables hold keys, or errors that quote a row. So an observer may read only the tables that are listed
-- here, and gets the rest from SECURITY DEFINER routines, which leave such text out.

-- Whether the role that called a SECURITY DEFINER routine is only an observer. The owner and the runners may run all
-- routines.
create or replace function outdex.is_observer() returns boolean language sql stable as $$
    select not has_function_privilege(coalesce(nullif(current_setting('role'), 'none'), session_user),
                                      'outdex.check_whole()', 'execute')
$$;

-- For the text of an error, which may quote a row.
create or replace function outdex.unless_observer(message text) returns text language sql stable as $$
    select case when message is null or not outdex.is_observer() then message
                else 'its text may quote a row, so it is hidden from this role' end
$$;

-- For the problem of an index. Only the relay's own error may quote a row.
create or replace function outdex.shown_problem(problem text) returns text language sql stable as $$
    select case when problem is null or not outdex.is_observer() then problem
                else regexp_replace(problem, '(the relay cannot follow).*',
                                    E'\\1 its table.\nThe log of `outdex run` has the error') end
$$;

-- For an operator.
create or replace function outdex.grant_read(observer name) returns void language plpgsql as $$
begin
    if outdex.grantee_id(observer) is null or observer = 'public' then
        raise exception 'role "%" does not exist', observer using errcode = 'undefined_object',
            hint = 'Create the role first, and give its name as pg_roles has it';
    end if;
    insert into outdex.observers values (observer) on conflict do nothing;
    perform outdex.run_now(array(
        select format('grant select %s on outdex.%I to %I', '(' || columns || ')', name, observer)
        from (values ('progress', 'build, lane'), ('exports', 'index, owner, stores'),
                     ('tables', 'id, capture_id, name, spec')
              union all
              select unnest('{installation, inventory, runners, leases, lineages, peers, past_instances, builds,
                              build_sources, enum_keys, reader_grants, access_reviews, further_indexes,
                              version_history, limits, overflow, tables_id_seq, capture_ids}'::text[]), null
             ) readable (name, columns)
        where to_regclass('outdex.' || name) is not null
        union all
        -- The other routines run with their caller's rights, so granting them gives no access to anything.
        select format('grant execute on function %s to %I', oid::regprocedure, observer) from pg_proc
        where pronamespace = 'outdex'::regnamespace and prorettype <> 'trigger'::regtype
          and (not prosecdef or proname in (
              'lineage', 'source_health', 'source_counts', 'source_waits', 'store_health', 'store_counts',
              'store_waits', 'wait_states', 'lookup_state', 'export_state', 'hasten_export', 'dead_letter_page'))));
end $$;
