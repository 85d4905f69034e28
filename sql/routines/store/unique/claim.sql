-- outdex.claim(), with which an application takes a key of a unique index. It only ever adds rows to outdex.claims.
--
-- A key is held by an entry, by a parked row, or by a claim that is alive. A claim is alive until the build covers its
-- token. By then its transaction has ended, and if it committed, the entry is there. Entries and marks commit together,
-- so one snapshot always sees the claim or the entry.

-- Writes the build's row of outdex.claim_statements. The lookup names the table as it is called once the build is live.
create or replace function outdex.write_claim_statements(build outdex.builds) returns void language sql as $$
    insert into outdex.claim_statements
    select build.id, jsonb_array_length(definition->'key'),
           format('select %s from (%s) k', outdex.stored_key(definition), outdex.typed_key(definition, '$1')),
           format('select exists (select from (%s) e, (%s) k where %s)',
                  outdex.keys_of_entries(definition, format('%I.%I', definition->>'schema', definition->>'relation')),
                  outdex.typed_key(definition, '$1'), outdex.keys_equal(definition))
    from (select build.definition) d (definition) where outdex.is_unique(definition)
    on conflict on constraint claim_statements_pkey do update
        set key_reading = excluded.key_reading, entry_lookup = excluded.entry_lookup
$$;

-- Each claim holds this lock in shared mode. Whatever moves an index's claims, or changes which keys this store owns,
-- takes it alone, and so sees all claims that have been granted.
create or replace function outdex.lock_claims(index_name text, is_shared boolean) returns void language plpgsql as $$
begin
    if is_shared then
        perform pg_advisory_xact_lock_shared('outdex.claims'::regclass::int, hashtext(lower(index_name)));
    else
        perform pg_advisory_xact_lock('outdex.claims'::regclass::int, hashtext(lower(index_name)));
    end if;
end $$;

-- Makes the claims of one key take turns. PostgreSQL has room for only some thousands of locks, so a transaction that
-- claims many keys, as an import does, locks the whole index instead.
create or replace function outdex.lock_key(index_name text, hash bigint) returns void language plpgsql as $$
declare
    locked int := coalesce(nullif(current_setting('outdex.locked_keys', true), ''), '0');
begin
    if locked >= 1000 then
        perform outdex.lock_claims(index_name, false);
    else
        perform pg_advisory_xact_lock(hash), set_config('outdex.locked_keys', (locked + 1)::text, true);
    end if;
end $$;

create or replace function outdex.refuse_as_unready(index_name text, cause text, remedy text) returns void
language plpgsql as $$
begin
    raise exception 'index "%" is not ready: %', index_name, cause
        using errcode = 'object_not_in_prerequisite_state', hint = remedy;
end $$;

-- Raises an error unless the transaction and the token can hold a claim. Returns the token's source.
create or replace function outdex.check_claimant(token text) returns text language plpgsql stable as $$
declare
    parts outdex.token_parts := outdex.parse_token(token);
begin
    if parts.writer is null then
        raise exception 'the token is from a read-only transaction, which cannot hold a key'
            using errcode = 'invalid_parameter_value', hint = 'Take the token in the transaction that writes the row.';
    elsif current_setting('transaction_isolation') in ('repeatable read', 'serializable') then
        raise exception 'outdex.claim cannot see other claims from a % transaction',
                        current_setting('transaction_isolation')
            using errcode = 'invalid_transaction_state', hint = 'Call it on a connection that uses READ COMMITTED.';
    end if;
    return parts.source;
end $$;

-- Returns the build's statements, or raises an error if it cannot grant claims for this source.
create or replace function outdex.check_claimable(serving outdex.builds, source_name text)
returns outdex.claim_statements language plpgsql stable as $$
declare
    statements outdex.claim_statements;
begin
    select * into statements from outdex.claim_statements
    where build = serving.id and serving.built
      and exists (select from outdex.build_sources where build = serving.id and source = source_name and not retired);
    if found then
        return statements;
    elsif not exists (select from outdex.builds where index = serving.index and definition ? 'unique') then
        raise exception 'index "%" is not unique', serving.index using errcode = 'wrong_object_type',
            hint = 'Give it `unique: true` in the file, and run `outdex apply`.';
    elsif not serving.built or not outdex.is_unique(serving.definition) then
        perform outdex.refuse_as_unready(serving.index, 'it is still being built',
                                         '`outdex wait` returns when it is ready.');
    end if;
    raise exception 'index "%" is not fed by source "%"', serving.index, source_name
        using errcode = 'invalid_parameter_value', hint = 'Take the token on the source that you write to.';
end $$;

-- Raises an error unless the key belongs in this store. While the index's stores are changing, it must do so under both
-- the old list and the new.
create or replace function outdex.check_own_key(index_name text, first_value text) returns void
language plpgsql stable as $$
declare
    owner record;
begin
    for owner in
        select live, outdex.store_of(definition, first_value) as store,
               (select name from outdex.installation where part = 'store') as here
        from outdex.builds where index = index_name and definition->'stores'->1 is not null order by live desc
    loop
        continue when owner.store = owner.here;
        if owner.live then
            raise exception 'store "%" owns this key of index "%"', owner.store, index_name
                using errcode = 'invalid_parameter_value', hint = 'Claim it where outdex.store_for() says.';
        end if;
        perform outdex.refuse_as_unready(index_name, format('this key is moving to store "%s"', owner.store),
                                         'Try again when the rebuild has ended.');
    end loop;
end $$;

-- Says who holds a key: nobody, self (the token's own claim), other, or passing. It raises an error if a fence holds
-- the key. It is STABLE, so all of its queries share one snapshot.
--
-- A "passing" holder is a fence (see fences.sql), or the claim that a removed entry leaves (see batches.sql), in its
-- first seconds. The next mark usually ends it, so it is worth waiting for.
create or replace function outdex.key_holder(serving outdex.builds, entry_lookup text, key_hash bigint, texts text[],
                                             own_token text, may_wait boolean) returns text
language plpgsql stable as $$
declare
    held outdex.claims[];
    is_parked boolean;
    has_entry boolean;
    ended text[];
begin
    select array(select c from outdex.claims c where build = serving.id and hash = key_hash
                 union all
                 select c from outdex.claims c where build = serving.id and hash is null),
           exists (select from outdex.parked_keys p where build = serving.id and hash = key_hash
                   and outdex.holds_key(p) and outdex.is_same_key(serving.definition, key, texts))
    into held, is_parked;
    if cardinality(held) > 0 then
        ended := outdex.ended_tokens(serving.id, array(select token from unnest(held)));
        held := array(select c from unnest(held) c
                      where (token = any (ended)) is not true
                        and case when hash is null then true
                                 else outdex.is_same_key(serving.definition, key, texts) end);
        if exists (select from unnest(held) where token = own_token and hash is not null) then
            return 'self';
        end if;
    end if;
    execute entry_lookup into has_entry using texts;
    if has_entry or is_parked then
        return 'other';
    elsif cardinality(held) = 0 then
        return 'nobody';
    elsif exists (select from unnest(held)
                  where case when hash is not null then (outdex.parse_token(token)).writer is not null end) then
        return 'other';
    elsif may_wait and (select min(made_at) from unnest(held)) > clock_timestamp() - interval '3 s' then
        return 'passing';
    end if;
    perform outdex.refuse_for_fence(serving, c) from unnest(held) c where hash is null order by token nulls first;
    return 'other';
end $$;

-- For applications; see docs/unique-keys.md.
create or replace function outdex.claim(index text, token text, variadic key text[]) returns boolean language plpgsql
security definer set search_path = pg_catalog, pg_temp set plan_cache_mode = force_generic_plan
set enable_seqscan = off set jit = off as $$
declare
    source_name text := outdex.check_claimant(token);
    serving outdex.builds;
    statements outdex.claim_statements;
    key_hash bigint;
    texts text[];
    holder text;
begin
    perform outdex.lock_claims(index, true);
    serving := outdex.live_build(index);
    statements := outdex.check_claimable(serving, source_name);
    if array_dims(key) is distinct from format('[1:%s]', statements.width) then
        raise exception 'wrong number of key values: the key of index "%" is (%), and the call has %', serving.index,
                        outdex.key_order(serving.definition), coalesce(cardinality(key), 0)
            using errcode = 'invalid_parameter_value', hint = 'Pass one text for each column of the key.';
    end if;
    execute statements.key_reading into key_hash, texts using key;
    if array_position(texts, null) is not null then
        return true;
    end if;
    perform outdex.check_own_key(serving.index, texts[1]), outdex.lock_key(index, key_hash);
    for waits_left in reverse 150..0 loop
        holder := outdex.key_holder(serving, statements.entry_lookup, key_hash, texts, token, waits_left > 0);
        exit when holder <> 'passing';
        perform pg_sleep(0.02);
    end loop;
    if holder = 'nobody' then
        insert into outdex.claims values (serving.id, key_hash, texts, source_name, token);
        -- The application commits its row because it has this claim, so a crash must not lose the claim.
        if current_setting('synchronous_commit') = 'off' then
            set local synchronous_commit = on;
        end if;
    end if;
    return holder <> 'other';
end $$;

-- Operators grant this function to their applications, so outdex.settle_privileges() leaves it alone. It therefore
-- loses its default privileges here, while it is new and has no label yet.
select outdex.revoke_others('function', 'outdex.claim', proacl, proowner) from pg_proc
where oid = 'outdex.claim'::regproc and obj_description(oid, 'pg_proc') is null;
