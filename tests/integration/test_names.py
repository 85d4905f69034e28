"""Names that need quoting, that differ only in case, or that outdex might use for something of its own."""

import pytest

from support.indexes import assert_indexes, quoted

ODD = ["createdAt", "two words", 'a"quote', "it's", "100%s %I", "$$ $1 $outer$", "back\\slash", "ünï😀", "select",
       "a.b", "x" * 63, "line\nbreak", "{a,b}", "?"]
# Aliases and variables that generated SQL is likely to use.
FAMILIAR = ["t", "b", "n", "i1", "key", "keys", "value", "source", "version", "flags", "place", "copy", "digest",
            "old", "new", "old_key", "new_key", "hook", "changed", "touched", "typed", "page", "leaf", "tg_op", "found"]


def table_of(table, columns):
    """The first two columns are its primary key."""
    names = list(map(quoted, columns))
    return (f"create table {table} ({' text, '.join(names)} text, primary key ({names[0]}, {names[1]}));"
            f"insert into {table} select {', '.join(['n'] * len(names))} from generate_series(1, 5) n;")


def churn(table, columns):
    first, last = quoted(columns[0]), quoted(columns[-1])
    return (f"update {table} set {last} = 'changed'; update {table} set {first} = 'moved' where {first} = '1';"
            f"delete from {table} where {first} = '2';")


@pytest.mark.sanitize
def test_odd_schemas_tables_columns_and_indexes(site):
    tables = {'"Odd Schema"."It\'s 100% ""odd"""': ODD, '"Odd Schema"."ünï$$😀"': ODD[2:], '"order"': ODD[4:],
              quoted("y" * 63): ODD[6:], '"a.b"': ODD[8:], '"a b"': ODD[10:], '"a?b"': ODD[12:]}
    names = ['"Odd Store"."By ""it\'s"" 100%"', '"ünï$$😀"', '"order"', "z" * 63, '"a.b"', "z" * 62 + "y", '"MixedCase"']
    source = site.add_source('create schema "Odd Schema";' + "".join(table_of(*entry) for entry in tables.items()))
    site.store.run('create schema "Odd Store"')
    site.launch({name: {"table": table, "key": [quoted(columns[-1]), quoted(columns[0]) + " desc"], "include": "all",
                        "where": f"{quoted(columns[1])} <> '3' -- it's 100% $$ fine"}
                 for name, (table, columns) in zip(names, tables.items())}, kafka={"partitions": 1})
    source.run("".join(churn(*entry) for entry in tables.items()))
    site.command("rebuild", names[0])
    assert_indexes(site, {name: f"select * from {table} where {quoted(columns[1])} <> '3'"
                          for name, (table, columns) in zip(names, tables.items())})
    assert site.dead_letters() == 0


def test_names_that_generated_sql_might_use_too(direct):
    tables = {quoted(name): FAMILIAR[place:] + FAMILIAR[:place] for place, name in list(enumerate(FAMILIAR))[::2]}
    source = direct.add_source("".join(table_of(*entry) for entry in tables.items()))
    direct.launch({f"by_{n}": {"table": table, "compute": {"part": f"unnest(array[{quoted(columns[-1])}, 'x'])"},
                               "key": "part", "include": "all"} for n, (table, columns) in enumerate(tables.items())})
    source.run("".join(churn(*entry) for entry in tables.items()))
    assert_indexes(direct, {f"by_{n}": f"select *, unnest(array[{quoted(columns[-1])}, 'x']) as part from {table}"
                            for n, (table, columns) in enumerate(tables.items())})


def test_a_name_matches_as_written_or_else_ignoring_case(direct):
    source = direct.add_source("""
        create table "Customer" ("customerId" int primary key, "createdAt" int, "Town" text, town text,
                                 "sort desc" int);
        insert into "Customer" values (1, 2, 'upper', 'lower', 3);
        create table twin (id int primary key, side text default 'lower');
        create table "TWIN" (id int primary key, side text default 'upper');
        create schema other;
        create table other.twin (id int primary key, side text default 'other')""")
    direct.launch({"as_written": {"table": "Customer", "key": ["createdAt", "Town"], "include": ['"sort desc"']},
                   "any_case": {"table": "PUBLIC.customer", "key": ["CREATEDAT DESC", "town"]},
                   "lower": {"table": "twin", "key": "side"}, "upper": {"table": "TWIN", "key": "side"},
                   "elsewhere": {"table": "other.twin", "key": "side"}})
    source.run('insert into twin values (1); insert into "TWIN" values (1); insert into other.twin values (1)')
    assert_indexes(direct, {"as_written": 'select "createdAt", "Town", "sort desc", "customerId" from "Customer"',
                            "any_case": 'select "createdAt", town, "customerId" from "Customer"',
                            "lower": "table twin", "upper": 'table "TWIN"', "elsewhere": "table other.twin"})


def test_a_table_of_many_columns(direct):
    columns = [f"c{n}" for n in range(200)]
    source = direct.add_source(table_of("wide", columns))
    direct.launch({"whole": {"table": "wide", "key": columns[100:132], "include": "all"}})
    source.run(churn("wide", columns))
    assert_indexes(direct, {"whole": "table wide"})
