"""`apply --check` as a gate in CI, and `apply --timeout` in a deploy."""

import pytest

from support.databases import catalog
from support.indexes import assert_indexes
from support.shop import BY_TAG, BY_TOWN, BY_TOWN_QUERY, customers


def checked(site, indexes, *flags, **settings):
    site.write_file(indexes, **settings)
    return site.command("apply", "--check", *flags, expect=1).stdout.splitlines()


@pytest.mark.sanitize
def test_check_lists_each_change_with_its_cost_and_changes_nothing(site):
    source = site.add_source(customers())
    before = catalog(source), catalog(site.store)
    assert len(checked(site, BY_TOWN)) < 10
    assert (catalog(source), catalog(site.store)) == before and not (site.kafka and site.topics())

    site.launch(BY_TOWN)
    assert site.command("apply", "--check").stdout == "nothing to change\n"
    assert site.json_lines("apply", "--check")[0]["changes"] == []

    wider = {"by_town": BY_TOWN["by_town"] | {"include": ["email", "last_name"]}}
    in_source, in_store = checked(site, wider)
    assert "customers" in in_source and "resync" in in_source and "by_town" in in_store and "rebuild" in in_store
    report, = site.json_lines("apply", "--check", expect=1)
    assert report["changes"] == [in_source, in_store] and "script" not in report
    assert any("drop" in line and "by_town" in line for line in checked(site, BY_TAG, "--prune"))

    site.write_file({"by_town": {"table": "customers", "key": ["no_such_column"]}})
    assert "no_such_column" in site.command("apply", "--check", expect=2).stderr
    site.write_file(BY_TOWN)
    site.command("apply", "--check")


@pytest.mark.sanitize
@pytest.mark.parametrize("is_prepared", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_timeout_names_the_transaction_that_is_in_the_way(direct, is_prepared):
    direct.capture = "trigger"
    source = direct.add_source(customers() + "create table orders (id int primary key)")
    orders = {"by_id": {"table": "orders", "key": ["id"]}}
    direct.apply(orders)
    direct.write_file(orders | BY_TOWN)
    with source.session() as holder:
        pid = holder.value("select pg_backend_pid()")
        holder.run("begin; update customers set town = 'a secret' where id = 1")
        if is_prepared:
            holder.run(f"prepare transaction '{direct.prefix}'")
        name = f"prepared transaction '{direct.prefix}'" if is_prepared else f"session {pid}"
        # On a busy machine, a short timeout may end before `apply` has reached the lock.
        said = next(said for seconds in (4, 15, 60)
                    if name in (said := direct.command("apply", "--timeout", f"{seconds}s", expect=1).stderr))
        assert "timed out" in said and "RowExclusiveLock on table public.customers" in said and "a secret" not in said
        holder.run(f"rollback prepared '{direct.prefix}'" if is_prepared else "rollback")
    direct.command("apply", "--timeout", "5m")
    direct.start()
    assert_indexes(direct, BY_TOWN_QUERY)
    assert "--timeout" in direct.command("apply", "--timeout", "soon", expect=2).stderr
