-- Writes and attaches the capture triggers. Nothing here depends on a column, so no migration is ever blocked.

create or replace function outdex.trigger_function(name text, capture_id int, is_watched boolean, relation regclass,
                                                   noted text[], compared text[])
returns text language sql stable as $outer$
    select format('create or replace function outdex.%I() returns trigger language plpgsql security definer '
                  'set search_path = pg_catalog, pg_temp %s as %L', name, settings, format($$
declare
    old_key text collate "C";
    new_key text collate "C";
begin
    -- After a migration these lines may fail. The block writes nothing, so it takes no subtransaction id.
    begin
        if tg_op = 'UPDATE' and %2$s then
            return null;
        end if;
        if tg_op <> 'INSERT' then
            old_key := %3$s;
        end if;
        if tg_op <> 'DELETE' then
            new_key := %4$s;
        end if;
    exception when others then
        insert into outdex.outbox (hook) values (%1$s);
        return null;
    end;
    if new_key is not null then
        insert into outdex.outbox (hook, key) values (%1$s, new_key);
    end if;
    if old_key is distinct from new_key and old_key is not null then
        insert into outdex.outbox (hook, key) values (%1$s, old_key);
    end if;
    return null;
end $$, capture_id, unchanged, outdex.key_of(relation, noted, 'old', is_watched),
        outdex.key_of(relation, noted, 'new', is_watched)))
    from (select case when bool_or(attgenerated = 'v') is not false then 'old *= new'  -- a virtual column reads as null
                      else format('row(%s)::record *= row(%s)::record', string_agg(format('old.%I', attname), ', '),
                                  string_agg(format('new.%I', attname), ', ')) end
          from pg_attribute where attrelid = relation and attname = any (compared)) u (unchanged),
         -- A key's text must not depend on the writer's settings. Each costs time, so plain keys go without.
         (select case when not bool_and(outdex.is_plain(type)) then
                     $$set timezone = 'UTC' set datestyle = 'ISO, MDY' set intervalstyle = 'postgres'
                       set extra_float_digits = 3 set bytea_output = 'hex' set lc_monetary = 'C'$$ end
          from outdex.key_parts(relation, noted)) s (settings)
$outer$;

-- The statements that give a table the triggers that its layout lists under `hooks`. Replacing a trigger waits until
-- the open writers have ended, which matters because the old function may have ignored their changes. `functions_only`
-- skips that wait, and is safe when the new function notes no more than the old.
create or replace function outdex.capture_statements(id int, block int, hooks jsonb, functions_only boolean)
returns text[] language sql stable as $$
    with wanted as (
        select format('capture_%s_%s', id, position) as name, h.*
        from jsonb_to_recordset(hooks) h (position int, relation oid, noted text[], compared text[])
    ), existing as (
        select oid, proname from pg_proc
        where pronamespace = 'outdex'::regnamespace and proname ~ format('^capture_%s_\d+$', id)
    )
    select array(select format('drop trigger %I on %s', tgname, tgrelid::regclass)
                 from existing join pg_trigger on tgfoid = existing.oid and tgparentid = 0
                 where (tgname::text, tgrelid) not in (select 'outdex_' || name, relation from wanted))
        || array(select format('drop function outdex.%I()', proname) from existing
                 where proname not in (select name from wanted))
        || array(select statement from wanted join pg_class c on c.oid = relation, unnest(array[
                     outdex.trigger_function(name, block + position, position > 0, relation, noted, compared),
                     format('select outdex.revoke_others(''function'', oid::regprocedure::text, proacl, proowner) '
                            'from pg_proc where oid = %L::regproc', 'outdex.' || name),
                     -- Without this the owner could not add a partition.
                     format('grant execute on function outdex.%I() to %s', name, relowner::regrole),
                     format('create or replace trigger %I after insert or update or delete on %s '
                            'for each row execute function outdex.%I()', 'outdex_' || name, relation::regclass, name),
                     format('alter table %s enable always trigger %I', relation::regclass, 'outdex_' || name)
                 ]) with ordinality s (statement, step)
                 where step = 1 or not functions_only order by position, step)
$$;
