-- The partition keys and row keys of exported entities. The service sorts keys as text, so each value becomes a text
-- that sorts as the value does. docs/exports.md gives the form, and applications rely on it. Reads no table.

-- Letters and digits stay as they are. Any other byte becomes a sign that sorts where the byte did, and two hexadecimal
-- digits: 'a b' gives 'a-20b'.
create or replace function outdex.escaped_bytes(value text) returns text language sql immutable strict as $$
    select coalesce(string_agg(
               case when byte between 48 and 57 or byte between 65 and 90 or byte between 97 and 122 then chr(byte)
                    else case when byte < 48 then '-' when byte < 65 then ':' when byte < 97 then '_' else '~' end
                         || upper(lpad(to_hex(byte), 2, '0')) end, '' order by place), '')
    from convert_to(value, 'UTF8') bytes, generate_series(0, length(bytes) - 1) place, get_byte(bytes, place) byte
$$;

-- A text's form in a key. The characters from U+0370 (Greek) to U+D7FE are "wide", and stay as they are, since escaping
-- would make each six or nine times as long. Above those, UTF-16 sorts differently from UTF-8, so such a character is
-- U+D7FF and its number. '~U' goes before the first character from U+0370 on; see outdex.reversed(). A store that is
-- not in UTF-8 cannot hold all wide characters, and escapes them.
--
-- The service refuses keys long before 1,024 characters, so a longer text need only differ from other texts, and its
-- rest is replaced by a hash.
create or replace function outdex.escaped(value text) returns text language plpgsql immutable strict as $$
declare
    head text;
begin
    if length(value) > 1024 then
        return outdex.escaped(left(value, 1024)) || md5(convert_to(value, 'UTF8'));
    elsif value collate "C" !~ '[^A-Za-z0-9]' then
        return value;
    end if;
    head := case getdatabaseencoding() when 'UTF8' then substring(value collate "C" from '^[\u0001-\u036F]*')
                 else value end;
    if length(head) = length(value) then
        return outdex.escaped_bytes(value);
    end if;
    return outdex.escaped_bytes(head) || '~U' || (
        select string_agg(case when ascii(letter) < x'370'::int then outdex.escaped_bytes(letter)
                               when ascii(letter) < x'D7FF'::int then letter
                               else chr(x'D7FF'::int) || upper(lpad(to_hex(ascii(letter)), 6, '0')) end,
                          '' order by place)
        from string_to_table(substr(value, length(head) + 1) collate "C", null) with ordinality t (letter, place));
end $$;

-- Reverses the order of a part of a row key, by reversing its alphabet. That works because each part ends in '!', so
-- that no part is the beginning of another. After '~U' the alphabet goes on with the characters U+0370 to U+D7FF.
create or replace function outdex.reversed(part text) returns text language plpgsql immutable strict as $$
declare
    alphabet constant text := '!-0123456789:ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz~';
    wide_offset constant int := x'370'::int - length(alphabet);  -- from a place in the long alphabet to its character
    marker int := strpos(part collate "C", '~U');
begin
    if marker = 0 then
        return translate(part, alphabet, reverse(alphabet));
    end if;
    return translate(left(part, marker + 1), alphabet, reverse(alphabet)) || (
        select string_agg(case when opposite < length(alphabet) then substr(alphabet, opposite + 1, 1)
                               else chr(opposite + wide_offset) end, '' order by place)
        from string_to_table(substr(part, marker + 2) collate "C", null) with ordinality t (letter, place), lateral (
            select x'D7FF'::int - wide_offset - case when ascii(letter) < 128 then strpos(alphabet, letter) - 1
                                                     else ascii(letter) - wide_offset end) o (opposite));
end $$;

-- The keys under which outdex.entities has an entity. Keys that would not fit in its B-tree are replaced by keys that
-- do, and that are too long for the service, so that the entity becomes a dead letter.
create or replace function outdex.storable_keys(inout partition_key text, inout row_key text)
language plpgsql immutable as $$
begin
    if octet_length(partition_key) + octet_length(row_key) > 2600 then
        row_key := md5(partition_key || ' ' || row_key) || repeat('-', 512);
        partition_key := left(partition_key, 513);
    end if;
end $$;

-- Eight bytes of a signed number, as hexadecimal digits that sort by value.
create or replace function outdex.sortable_bytes(bytes bytea) returns text language plpgsql immutable strict as $$
begin
    return encode(set_byte(bytes, 0, get_byte(bytes, 0) # 128), 'hex');
end $$;

create or replace function outdex.sortable_float(value float8) returns text language sql immutable strict as $$
    select case when value = 'NaN' then 'ffffffffffffffff'
                when value >= 0 then outdex.sortable_bytes(float8send(abs(value)))
                else translate(encode(float8send(value), 'hex'), '0123456789abcdef', 'fedcba9876543210') end
$$;

-- Writes the number as 0.DIGITS times a power of ten. The text is a letter for the sign, the exponent plus 500000, and
-- the digits: 12.5 gives 'D500002125'. For a negative number the digits are inverted.
create or replace function outdex.sortable_numeric(value numeric) returns text language sql immutable strict as $$
    select case when value = 'NaN' then 'F'
                when value = 'Infinity' then 'E'
                when value = '-Infinity' then 'A'
                when value = 0 then 'C'
                when value > 0 then 'D' || magnitude
                else 'B' || translate(magnitude, '0123456789', '9876543210') || '~' end
    from split_part(abs(value)::text, '.', 1) whole, replace(abs(value)::text, '.', '') digits,
         concat(500000 + length(whole) - length(digits) + length(ltrim(digits, '0')), btrim(digits, '0')) magnitude
$$;

-- SQL for a text that sorts as the value does, with %s for the value. Null if the type has no such form.
create or replace function outdex.sortable_form(type_name text) returns text language sql stable as $$
    select case when oid = any ('{int2, int4, int8}'::regtype[]) then 'outdex.sortable_bytes(int8send(%s))'
                when oid = any ('{float4, float8}'::regtype[]) then 'outdex.sortable_float(%s)'
                when oid = any ('{timestamp, timestamptz, time}'::regtype[])
                    then format('outdex.sortable_bytes(%s(%%s))', typsend)
                when oid = 'date'::regtype then 'outdex.sortable_bytes(date_send(%s))'
                when oid = 'numeric'::regtype then 'outdex.sortable_numeric(%s)'
                when oid = 'bool'::regtype then '%s::int::text'
                when oid = 'uuid'::regtype then 'encode(uuid_send(%s), ''hex'')'
                when oid = 'bytea'::regtype then 'encode(%s, ''hex'')'
                when typcategory = 'S' then 'outdex.escaped(%s::text)' end
    from pg_type where oid = outdex.base_type(to_regtype(type_name))
$$;

-- SQL for one column's part of a row key.
create or replace function outdex.row_key_part(form text, is_descending boolean) returns text
language sql immutable as $$
    select format(case when is_descending then 'outdex.reversed(%s)' else '%s' end,
                  format('(coalesce(%s, ''~~'') || ''!'') collate "C"', form))
$$;

-- SQL for the partition key of a value. Values that differ only in trailing zeros or blanks get the same key.
-- Partitions need no order, so the key does without '~U'.
create or replace function outdex.partition_key_of(value text, type_name text) returns text language sql stable as $$
    select format('coalesce(nullif(replace(outdex.escaped((%1$s) collate "C"), ''~U'', ''''), ''''), '
                  'case when num_nulls(%2$s) = 0 then ''!'' else ''~~'' end)',
                  case when type = 'numeric'::regtype then format('trim_scale(%s)::text', value)
                       when type = 'bpchar'::regtype then value || '::text'
                       else outdex.as_text(value, type) end, value)
    from outdex.base_type(to_regtype(type_name)) type
$$;

-- SQL for the row key of the entry `t`: the key's later columns, the identity, and the source. Identities such as 1.0
-- and 1.00 are different rows, so an identity that is a numeric or a float is written as its text.
create or replace function outdex.row_key_of(definition jsonb) returns text language sql stable as $$
    select string_agg(outdex.row_key_part(form, is_descending), ' || ' order by step, place) from (
        -- `apply` refuses a key with no sortable form, but the live build may have one until its rebuild is done.
        select 1, place,
               format(coalesce(outdex.sortable_form(type), 'outdex.escaped(concat(%s))'), format('t.%I', name)),
               is_descending
        from outdex.key_columns(definition) where place > 1
        union all
        select 2, place,
               coalesce(case when outdex.base_type(to_regtype(type)) <> all ('{numeric, float4, float8}'::regtype[])
                             then format(outdex.sortable_form(type), value) end,
                        format('outdex.escaped(concat(%s) collate "C")', value)),
               false
        from outdex.identity_parts(definition), format('t.%I', name) value
        union all
        select 3, 1, 'outdex.escaped(t._source)', false) p (step, place, form, is_descending)
$$;

-- Evaluates SQL over $1 under the settings that the daemons use, so that the value's text is the same as theirs.
create or replace function outdex.evaluate_key(expression text, value anyelement) returns text language plpgsql stable
set timezone = 'UTC' set datestyle = 'ISO, MDY' set intervalstyle = 'postgres' set extra_float_digits = 3
set bytea_output = 'hex' set lc_monetary = 'C' as $$
declare
    key text;
begin
    execute 'select ' || expression into key using value;
    return key;
end $$;

-- Reads an application's text as a value of the type, under the application's own settings, and gives its key.
create or replace function outdex.key_for(expression text, value text, type_name text) returns text
language plpgsql stable as $$
declare
    key text;
begin
    execute format('select outdex.evaluate_key($1, $2::%s)', outdex.cast_type(to_regtype(type_name)))
    into key using expression, value;
    return key;
end $$;

-- For applications: the partition key of the entities whose first key column has this value.
create or replace function outdex.partition_key(index text, value text) returns text language sql stable
security definer set search_path = pg_catalog, pg_temp as $$
    select outdex.key_for(outdex.partition_key_of('$1', type), value, type)
    from outdex.key_columns((outdex.live_build(index)).definition) where place = 1
$$;

-- For applications: the prefix of the row keys of the entities whose second and later key columns have these values.
create or replace function outdex.row_key(index text, variadic "values" text[]) returns text language plpgsql stable
security definer set search_path = pg_catalog, pg_temp as $$
declare
    definition jsonb := (outdex.live_build(index)).definition;
begin
    if cardinality("values") >= jsonb_array_length(definition->'key') then
        raise exception 'the key of index "%" has only % columns after its first', index,
                        jsonb_array_length(definition->'key') - 1
            using errcode = 'invalid_parameter_value', hint = 'The first one goes to outdex.partition_key().';
    end if;
    return (select string_agg(outdex.key_for(expression, "values"[place - 1], type), '' order by place)
            from outdex.key_columns(definition),
                 outdex.row_key_part(format(outdex.sortable_form(type), '$1'), is_descending) expression
            where place between 2 and cardinality("values") + 1);
end $$;
