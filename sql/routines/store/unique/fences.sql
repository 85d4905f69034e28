-- Keeps claims safe while an index changes. Touches outdex.claims and outdex.parked_keys.
--
-- A store may come to own keys whose claims it has never seen: when the index is new, is given another key, gains a
-- source, or takes over keys from another store. A "fence" stands in for those claims. It is a claim of every key, for
-- one source transaction that may have such a claim. So the store grants nothing until it has seen the end of them all.
--
-- Fences belong to the live build, and move with its other claims in a swap.

-- The sources that need a fence if the index is given the definition `wanted`. `sources` has the sources as its keys.
-- If anything is to change, this also waits for the claims that are being made.
create or replace function outdex.sources_to_fence(wanted jsonb, sources jsonb) returns text[] language plpgsql as $$
declare
    serving outdex.builds;
    newest outdex.builds;
    is_changed boolean;
    fenced text[];
begin
    if not outdex.is_unique(wanted) then
        return '{}';
    end if;
    select * into serving from outdex.builds where index = wanted->>'name' and live;
    select * into newest from outdex.builds where index = wanted->>'name' order by live limit 1;
    is_changed := newest.definition is distinct from wanted;
    fenced := array(
        select source from jsonb_object_keys(sources) source
        where not outdex.sources_of(newest.id) ? source
           or is_changed and not (outdex.is_unique(serving.definition) and outdex.is_unique(newest.definition)
                                  and wanted->'stores' @> (serving.definition->'stores')
                                  and wanted->'stores' @> (newest.definition->'stores')));
    if (is_changed or fenced <> '{}') and not outdex.is_dry_run() then
        perform outdex.shorten_lock_timeout(), outdex.lock_claims(wanted->>'name', false);
    end if;
    return fenced;
end $$;

-- The fences get no token here. Another store may still be granting the keys, so cli/apply/fences.c asks the sources
-- for their open transactions only once all stores have the new definition.
create or replace function outdex.add_fences(index_name text, sources text[]) returns void language sql as $$
    insert into outdex.claims (build, source)
    select id, unnest(sources) from outdex.builds where index = index_name and live
$$;

-- Returns {source: the time of its newest fence} for the fences that have no token yet.
create or replace function outdex.fences_without_tokens() returns json language sql stable as $$
    select json_object_agg(source, made_at)
    from (select source, max(made_at) from outdex.builds join outdex.claims on build = id and hash is null
          where token is null group by source) f (source, made_at)
$$;

-- Replaces each of those fences with one for each of the `tokens`, which are from outdex.tokens_of_writers().
create or replace function outdex.give_fences_tokens(source_name text, newest timestamptz, tokens text[]) returns void
language sql as $$
    with replaced as (
        delete from outdex.claims where hash is null and token is null and source = source_name and made_at <= newest
        returning build)
    insert into outdex.claims (build, source, token)
    select build, source_name, unnest(tokens) from (select distinct build from replaced) r
$$;

-- Raises the error that a claim gets while this fence is alive.
create or replace function outdex.refuse_for_fence(serving outdex.builds, fence outdex.claims) returns void
language plpgsql stable as $$
declare
    left_out text := outdex.first_left_out(serving.id);
begin
    if fence.token is null then
        perform outdex.refuse_as_unready(serving.index, '`outdex apply` has not finished changing it',
                                         'If that has stopped, run it again.');
    elsif left_out is not null then
        perform outdex.refuse_as_unready(serving.index, format('it does not know the keys of %s', left_out),
                                         '`outdex status` says why that tenant is left out.');
    end if;
    perform outdex.refuse_as_unready(
        serving.index,
        format('it has been changed, and has yet to catch up with %ssource "%s"',
               'transaction ' || (outdex.parse_token(fence.token)).writer::xid || ' of ', fence.source),
        'Check that `outdex run` is running, and end that transaction if it is still open.');
end $$;

-- Hands the claims of the live build to the build that replaces it in a swap. If the key has another meaning there, or
-- is no value of its new type, the claims become fences.
create or replace function outdex.carry_claims(serving outdex.builds, fresh outdex.builds) returns void
language plpgsql as $$
begin
    if not (serving.definition ? 'unique' or fresh.definition ? 'unique') then
        return;
    end if;
    perform outdex.shorten_lock_timeout(), outdex.lock_claims(serving.index, false);
    if not fresh.definition ? 'unique' then
        return;
    end if;
    update outdex.build_sources s set lineages = old.lineages from outdex.build_sources old
    where (old.build, s.build, s.source) = (serving.id, fresh.id, old.source);
    if outdex.key_meaning(serving.definition) = outdex.key_meaning(fresh.definition) then
        begin
            execute format('update outdex.claims c set build = $2, (hash, key) = (select %s from (%s) k) '
                           'where build = $1 and hash is not null',
                           outdex.stored_key(fresh.definition), outdex.typed_key(fresh.definition, 'c.key'))
            using serving.id, fresh.id;
            -- The new build may have parked the same row without learning its key.
            execute format('insert into outdex.parked_keys select $2, %s, source, digest, version '
                           'from outdex.parked_keys p, lateral (%s) k where build = $1 and hash is not null '
                           'and (digest is null or (source, digest) in (select source, digest from outdex.parked_keys '
                           'where build = $2 and hash is null))',
                           outdex.stored_key(fresh.definition), outdex.typed_key(fresh.definition, 'p.key'))
            using serving.id, fresh.id;
        exception when data_exception then
            null;
        end;
    end if;
    update outdex.claims set build = fresh.id, hash = null, key = null,
                             made_at = case when hash is null then made_at else clock_timestamp() end
    where build = serving.id;
end $$;
