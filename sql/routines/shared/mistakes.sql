-- Mistakes in the file, which end a command with exit status 2. Planning notes them and goes on where it can, so that
-- one run names them all. They are [{line, cause, remedy}], in a setting of the transaction.

create or replace function outdex.mistakes() returns jsonb language sql as $$
    select coalesce(nullif(current_setting('outdex.mistakes', true), ''), '[]')::jsonb
$$;

-- A handler passes the refusal's detail, since the rollback has taken its mistakes out of the setting.
create or replace function outdex.keep_mistakes(list text) returns void language sql as $$
    select set_config('outdex.mistakes', list, true)
$$;

create or replace function outdex.note_mistake(line anyelement, cause text, remedy text) returns void language sql as $$
    select outdex.keep_mistakes((outdex.mistakes() || jsonb_build_object(
        'line', coalesce(line::text, '0')::int, 'cause', cause, 'remedy', coalesce(remedy, '')))::text)
$$;

-- Raises the first of the mistakes, if there are any, with all of them as the detail.
create or replace function outdex.stop_at_mistakes() returns void language plpgsql as $$
declare
    first jsonb := outdex.mistakes()->0;
begin
    if first is not null then
        raise using errcode = '@SQLSTATE_REFUSED@', message = first->>'cause', hint = first->>'remedy', column = first->>'line',
                    detail = outdex.mistakes();
    end if;
end $$;

create or replace function outdex.refuse(line anyelement, cause text, remedy text) returns void language plpgsql as $$
begin
    perform outdex.note_mistake(line, cause, remedy);
    perform outdex.stop_at_mistakes();
end $$;
