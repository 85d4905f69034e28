-- Mistakes in the file, which end a command with exit status 2. Planning notes each mistake and goes on where it can,
-- so that one run reports them all. They are kept as [{line, cause, remedy}] in a setting of the transaction.

create or replace function outdex.mistakes() returns jsonb language sql as $$
    select coalesce(nullif(current_setting('outdex.mistakes', true), ''), '[]')::jsonb
$$;

-- Replaces the list. An exception handler calls this with the detail of the refusal that it caught, since the rollback
-- has also undone the setting.
create or replace function outdex.keep_mistakes(list text) returns void language sql as $$
    select set_config('outdex.mistakes', list, true)
$$;

-- With a null remedy, the cause is an explanation, whose last line is its remedy; see common/explanation.h.
create or replace function outdex.note_mistake(line anyelement, cause text, remedy text) returns void language sql as $$
    select outdex.keep_mistakes((outdex.mistakes() || jsonb_build_object(
        'line', coalesce(line::text, '0')::int, 'cause', coalesce(part[1], cause),
        'remedy', coalesce(remedy, part[2], '')))::text)
    from regexp_match(case when remedy is null then cause end, '^(.*)\.\n([^\n]*)$') part
$$;

-- An explanation's cause and remedy on one line.
create or replace function outdex.as_sentences(explanation text) returns text language sql immutable as $$
    select replace(regexp_replace(explanation, '\.\n$', ''), E'\n', ' ')
$$;

-- If there are mistakes, raises the first, with the whole list as the error's detail.
create or replace function outdex.stop_at_mistakes() returns void language plpgsql as $$
declare
    first jsonb := outdex.mistakes()->0;
begin
    if first is not null then
        raise using errcode = '@SQLSTATE_REFUSED@', message = first->>'cause', hint = first->>'remedy',
                    column = first->>'line', detail = outdex.mistakes();
    end if;
end $$;

create or replace function outdex.refuse(line anyelement, cause text, remedy text) returns void language plpgsql as $$
begin
    perform outdex.note_mistake(line, cause, remedy);
    perform outdex.stop_at_mistakes();
end $$;
