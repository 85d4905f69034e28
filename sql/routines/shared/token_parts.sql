-- A token is the text SOURCE:WRITER:MOMENT:LINEAGE:TENANTS. outdex.token() writes it in a source, and outdex.wait()
-- and outdex.claim() read it in a store.
--
--   SOURCE   the source's name
--   WRITER   the transaction's id, or nothing if the transaction is read-only
--   MOMENT   a number above every version that the source has given out so far
--   LINEAGE  a digest of the database's lineage, or nothing on a standby
--   TENANTS  digests of the tenants that the transaction has written to, joined by dots. A token without this part
--            stands for every tenant
--
-- Tokens of earlier releases end after MOMENT.

-- Applications may hand tokens to browsers, so a token has digests in place of names. If two tenants have the same
-- digest, a token only waits longer than it has to.
create or replace function outdex.token_digest(name text) returns text language plpgsql stable as $$
begin
    return left(md5(convert_to(name, 'UTF8')), 10);
end $$;

create or replace function outdex.parse_token(token text) returns outdex.token_parts language plpgsql immutable as $$
declare
    part text[] := string_to_array(token, ':');
begin
    -- Capturing the parts with the regular expression would be much slower.
    if (token ~ '^[^:]+:[0-9]{0,19}:[0-9]{1,18}(?::[0-9a-f]*(?::[0-9a-f.]+)?)?$') is not true then
        raise exception 'malformed token "%"', token using errcode = 'invalid_parameter_value',
            hint = 'Pass what outdex.token() returned on the source, unchanged.';
    end if;
    return row(part[1], nullif(part[2], '')::xid8, part[3]::bigint, nullif(part[4], ''), string_to_array(part[5], '.'));
end $$;
