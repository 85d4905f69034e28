-- The functions that applications call, and their helpers. Any role may call outdex.wait() and outdex.store_for(), so
-- those must reveal nothing of any row.

create or replace function outdex.live_build(index_name text) returns outdex.builds language plpgsql stable as $$
declare
    found_build outdex.builds;
begin
    select * into found_build from outdex.builds where live and lower(index) = lower(index_name)
    order by index = index_name desc limit 1;
    if not found then
        raise exception 'this store has no index "%"', index_name using errcode = 'undefined_object',
            hint = 'The view outdex.indexes lists those that it has.';
    end if;
    return found_build;
end $$;

-- The store that holds the entries whose first key column has this text. Each store's name is hashed with the value,
-- and the highest hash wins, so adding a store moves only the entries that the new store gets.
create or replace function outdex.store_of(definition jsonb, value text) returns text language plpgsql immutable as $$
begin
    return (select store from jsonb_array_elements_text(definition->'stores') s (store)
            order by md5(store || ':' || coalesce(value, '')) collate "C" desc limit 1);
end $$;

create or replace function outdex.store_for(index text, value text) returns text language sql stable security definer
set search_path = pg_catalog, pg_temp as $$
    select outdex.store_of((outdex.live_build(index)).definition, value)
$$;

-- Returns true once the index covers the token, or false after the timeout. It refuses to wait where that could never
-- end.
create or replace function outdex.wait(index text, token text, timeout interval) returns boolean language plpgsql
security definer set search_path = pg_catalog, pg_temp as $$
declare
    started timestamptz := clock_timestamp();
    covered boolean;
begin
    if timeout is null then
        raise exception 'the timeout is null' using errcode = 'invalid_parameter_value',
            hint = 'Pass one such as ''5s''.';
    end if;
    loop
        begin
            covered := outdex.covers_token((outdex.live_build(index)).id, token, true);
            -- On a standby, our locks would hold up the replay of a vacuum that shortens one of our tables. Rolling the
            -- block back gives them up.
            if pg_is_in_recovery() then
                raise no_data_found;
            end if;
        exception when no_data_found then
            null;
        end;
        if covered is null then
            raise exception 'index "%" is not fed by source "%"', index, split_part(token, ':', 1)
                using errcode = 'invalid_parameter_value', hint = 'Take the token on the source that you wrote to.';
        end if;
        if covered or clock_timestamp() >= started + timeout then
            return covered;
        end if;
        if (string_to_array(token, ':'))[:2] = array[(select name from outdex.installation where part = 'source'),
                                                     pg_current_xact_id_if_assigned()::text] then
            raise exception 'outdex.wait was given a token of its own transaction, which no index can show before it '
                            'commits'
                using errcode = 'invalid_transaction_state', hint = 'Commit first, and then wait.';
        end if;
        if current_setting('transaction_isolation') in ('repeatable read', 'serializable') then
            raise exception 'outdex.wait cannot see progress from a % transaction',
                            current_setting('transaction_isolation')
                using errcode = 'invalid_transaction_state',
                      hint = 'Call it before the transaction, under READ COMMITTED.';
        end if;
        -- This statement's snapshot would hold up the replay of the very progress that it waits for.
        if pg_is_in_recovery() and not current_setting('hot_standby_feedback')::boolean then
            raise exception 'outdex.wait cannot wait on a standby that has hot_standby_feedback off'
                using errcode = 'object_not_in_prerequisite_state',
                      hint = 'Turn that setting on, or call it again and again with a timeout of 0.';
        end if;
        perform pg_sleep(least(0.001 + extract(epoch from clock_timestamp() - started) / 20, 0.05));
    end loop;
end $$;

-- For `outdex wait`: how far the newest build of each index is from covering the tokens, which are {source: token}. A
-- build may be `done` although a tenant is `left_out`.
create or replace function outdex.wait_states(index_names jsonb, tokens jsonb) returns json language plpgsql stable
security definer set search_path = pg_catalog, pg_temp set plan_cache_mode = force_generic_plan as $$
begin
    return (
        select coalesce(json_agg(json_build_object(
            'index', c.index, 'build', c.id,
            'done', c.live and c.built and is_current,
            'left_out', case when c.whole_to is not null and is_current then outdex.first_left_out(c.id) end,
            'awaited_tenant', case when c.whole_to is not null and is_current then outdex.tenant_awaited_by(c.id) end,
            -- A problem counts only if a mark reports it a second after the token. Until then the relay may not
            -- have noticed that it was solved just before the token.
            'problem', (select outdex.shown_problem(min(format('source %s: ', source) || problem)) from outdex.marks
                        where build = c.id and wider is null
                          and version > split_part(tokens->>source, ':', 3)::bigint + 1000000),
            'recent_error', outdex.unless_observer(c.recent_error),
            'resync_done', progress->'done', 'resync_total', progress->'total',
            'dead_letters', (select count(*) from outdex.dead_letter_records where build = c.id))), '[]')
        from outdex.build_states c,
             lateral (select case when c.built or c.whole_to is not null then not exists (
                          select from outdex.build_sources where build = c.id and (
                              retired
                              or not outdex.covers_token(c.id, coalesce(tokens->>source, source || '::0'), false)))
                      else false end offset 0) t (is_current),
             lateral (select case when not c.built and jsonb_array_length(index_names) <= 10
                                    or exists (select from outdex.build_source_states
                                               where build = c.id and resync_total > 0)
                                  then outdex.build_progress(c.id) end offset 0) p (progress)
        where index_names ? c.index
          and not (c.live and exists (select from outdex.builds where index = c.index and not live)));
end $$;
