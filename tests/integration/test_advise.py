"""`outdex advise`: judging a key before its index exists, and indexes that do."""

import re

import pytest

from support.databases import catalog
from support.indexes import assert_indexes
from support.shop import BY_TAG, BY_TOWN, customers
from support.waiting import meanwhile, until

USERS = """
    create schema app;
    create table app."Users" (id int primary key, "isActive" bool, email text, country text, tags text[], doc json);
    insert into app."Users"
    select n, n % 2 = 0, md5(n::text), case when n % 10 = 0 then n::text else 'Côte d''Ivoire' end,
           array[n % 500, 500 + n % 250]
    from generate_series(1, 5000) n"""


def kinds(advice):
    return {warning["kind"] for warning in advice["warnings"]}


def advise(site, *arguments):
    [advice] = site.json_lines("advise", *arguments)
    return advice


@pytest.mark.sanitize
def test_a_proposed_key(direct):
    source = direct.add_source(USERS)
    direct.write_file({})
    before = catalog(source)
    assert kinds(advise(direct, "app.users", "isactive")) == {"low_selectivity"}
    assert kinds(advise(direct, "app.Users", '"isActive"', "email")) == set()

    skewed = advise(direct, 'app."Users"', "country")
    assert (kinds(skewed), skewed["commonest_share"], skewed["distinct_keys"]) == ({"skew"}, 0.9, 501)
    condition = re.search("`where: (.*)`", skewed["warnings"][0]["remedy"])[1]
    assert source.value(f'select count(*) from app."Users" where {condition}') == 500

    by_tag = advise(direct, "app.users", "tags")
    assert (by_tag["rows"], by_tag["entries"], by_tag["distinct_keys"]) == (5000, 10000, 750)
    assert catalog(source) == before

    text = direct.command("advise", "app.users", "email").stdout
    assert "No warnings" in text and "a native index would do" in text
    source.run(re.search("`(create index .*)`", text)[1])
    assert "already serves this key" in direct.command("advise", "app.users", "email").stdout


def test_bad_input(direct):
    direct.add_source(USERS + "; create table empty (a int)")
    direct.write_file({})
    for arguments, cause in [(["nope", "a"], "no source has"), (["users", "id"], "no source has"),
                             (["app.users", "id); --"], "Its columns are id, isActive"), (["app.users"], "columns"),
                             (["app.users", "doc"], "cannot be indexed"), ([], "outdex apply")]:
        assert cause in direct.command("advise", *arguments, expect=2).stderr
    empty = advise(direct, "empty", "a")
    assert (empty["entries"], kinds(empty)) == (0, set())


def test_shards_are_sampled_as_one_table(direct):
    for name, rows in (("east", 36000), ("west", 4000)):
        direct.add_source(f"""
            create table t (id int primary key, region text, padding char(900)) partition by hash (id);
            create table t0 partition of t for values with (modulus 2, remainder 0);
            create table t1 partition of t for values with (modulus 2, remainder 1);
            insert into t select n, '{name}', '' from generate_series(1, {rows}) n""", name)
    direct.add_source("select", "without_the_table")
    direct.write_file({})
    advice = advise(direct, "t", "region")
    assert kinds(advice) == {"low_selectivity", "skew"} and advice["notes"] == []
    assert advice["sampled_entries"] < 33000
    assert advice["entries"] == pytest.approx(40000, rel=0.1)
    assert advice["commonest_share"] == pytest.approx(0.9, abs=0.03)


def test_only_the_column_that_changes_is_volatile(direct):
    source = direct.add_source(customers(300))
    direct.write_file({})
    session = source.session()
    with meanwhile(lambda: session.run("update customers set email = random()"), pause=0.02):
        until(lambda: source.value("select pg_stat_get_tuples_updated('customers'::regclass)") > 1000)
        assert kinds(advise(direct, "customers", "email")) == {"volatile"}
        assert kinds(advise(direct, "customers", "id")) == set()


@pytest.mark.sanitize
def test_indexes_that_exist(site):
    source = site.add_source(customers(3000))
    site.write_file({})
    reckoned = advise(site, "customers", "email")["bytes"]
    indexes = BY_TOWN | BY_TAG | {"by_email": {"table": "customers", "key": "email"},
                                  "by_name": {"table": "customers", "key": "last_name", "hash_partitions": 2},
                                  "by_id": {"table": "customers", "key": "id"}}
    daemon = site.launch(indexes)
    assert advise(site)["indexes"]["by_email"]["bytes"] == pytest.approx(reckoned, rel=0.5)

    for number in range(3):
        source.run("update customers set town = %s || id", str(number))
        assert_indexes(site, {"by_town": "select town, email, id from customers"})
    site.command("verify")
    site.command("get", "by_email", "1@example.com")
    daemon.stop()
    until(lambda: not site.store.value("select count(*) from pg_stat_activity where datname = current_database() "
                                       "and application_name like 'outdex%'"))
    report = advise(site)
    unused = {warning["index"] for warning in report["warnings"] if warning["kind"] == "unused"}
    assert unused == {"by_tag", "by_name"} and report["indexes"]["by_id"]["lookups"] is None
    assert kinds(report["indexes"]["by_town"]) == {"volatile"}
    assert "low_selectivity" in kinds(report["indexes"]["by_tag"])
    assert [name for name, advice in report["indexes"].items() if not advice["notes"]] == ["by_tag"]
    assert "by_id: public.customers by (id)" in site.command("advise").stdout
