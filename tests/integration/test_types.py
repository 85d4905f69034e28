"""Every built-in type as key, identity and included column, with its most awkward values."""

import pytest

from support.collations import fit_collations, has_icu
from support.databases import column_types
from support.indexes import assert_indexes
from support.postgres import ADMIN

TEXTS = ["", " ", "NULL", "a\"b'c\\d", "{x,y}", "tab\tline\nend\r", "é😀\u2028", "\\N", "\x01\x7f"]
SORTABLE = {
    "bool": ["t", "f"],
    "int2": ["-32768", "32767"],
    "int4": ["-2147483648", "0"],
    "int8": ["-9223372036854775808", "9007199254740993"],
    "oid": ["0", "4294967295"],
    "xid8": ["0", "9223372036854775807"],
    "float4": ["NaN", "-0", "1e-45", "0.1", "Infinity"],
    "float8": ["NaN", "-0", "5e-324", "0.30000000000000004", "-Infinity"],
    "numeric": ["NaN", "1.500", "1234567890123456789012345678901234567890", "1e-40", "Infinity"],
    "numeric(5,2)": ["1.5", "-999.99"],
    "money": ["-92233720368547758.08", "1234.5"],
    "text": TEXTS,
    "varchar": TEXTS,
    "varchar(3)": ["a  ", "ééé"],
    "char(4)": ["", "a", " b", "éééé"],
    "bpchar": ["a  ", "b"],
    '"char"': ["", "a", "\\"],
    "name": ["", "Mixed Case", "x" * 63],
    "bytea": ["", "\\x00ff5c22", "\\x5c78"],
    "bit(3)": ["000", "101"],
    "varbit": ["", "0", "0010"],
    "uuid": ["00000000-0000-0000-0000-000000000000", "FFFFFFFF-ffff-ffff-ffff-ffffffffffff"],
    "date": ["infinity", "-infinity", "4713-01-02 BC", "2001-02-03", "5874897-12-31"],
    "time": ["24:00", "00:00:00.000001"],
    "timetz": ["12:00+05:45", "06:15+00", "24:00-15:59"],
    "timestamp": ["infinity", "0001-02-03 04:05:06.789012 BC", "2021-03-28 02:30"],
    "timestamptz": ["-infinity", "1800-02-03 00:00+00", "2021-10-31 00:30+00", "2021-10-31 01:30+00"],
    "timestamptz(0)": ["2020-02-03 00:00:00.6+00", "infinity"],
    "interval": ["-1 year +2 days -00:00:00.000001", "-1 day -2 hours", "36 hours", "178000000 years"],
    "interval day to minute": ["1 day 02:03", "-5 minutes"],
    "inet": ["192.0.2.1", "192.0.2.1/24", "::ffff:192.0.2.1"],
    "cidr": ["192.0.2.0/24", "2001:db8::/32"],
    "macaddr": ["08:00:2b:01:02:03", "ff:ff:ff:ff:ff:ff"],
    "macaddr8": ["08:00:2b:01:02:03:04:05", "08:00:2b:01:02:03"],
    "jsonb": ["null", '""', '{"a": [1.10, 1e400], "é": "\\n"}'],
    "tsvector": ["", "'a''b':1A c:2,3"],
    "tsquery": ["a & !b <-> c:*", "'it''s'"],
    "tid": ["(0,1)", "(4294967295,65535)"],
    "pg_lsn": ["0/0", "FFFFFFFF/FFFFFFFF"],
    "oidvector": ["1", "1 2"],
    "int2vector": ["1", "1 2"],
    "int4range": ["empty", "(,)", "[1,5]"],
    "int8range": ["empty", "(9007199254740993,)"],
    "numrange": ["[1.0,1.50]", "(,0)"],
    "daterange": ["[2001-02-03,infinity]", "(,)"],
    "tsrange": ["[2001-02-03,2002-03-04)", "empty"],
    "tstzrange": ["[2001-02-03 00:00+00,)", "empty"],
    "int4multirange": ["{}", "{[1,2],[5,)}"],
    "int8multirange": ["{}", "{(,0)}"],
    "nummultirange": ["{}", "{[1.0,1.50]}"],
    "datemultirange": ["{}", "{[2001-02-03,)}"],
    "tsmultirange": ["{}", "{[2001-02-03,)}"],
    "tstzmultirange": ["{}", "{[2001-02-03 00:00+00,)}"],
    "int4[]": ["{}", "[0:1]={1,2}", "{{1,NULL},{3,4}}"],
    "text[]": ["{}", '{NULL,"NULL",""}', '{"a,b","\\"\\\\"}'],
    "char(2)[]": ["{a}", '{""}'],
    "timestamptz[]": ['{"2001-02-03 00:00+00"}', "{infinity}"],
}
UNSORTABLE = {
    "json": ['{"a": 1,  "a": 1e999}', "null", '"\\u0000"', ' [ ]\n'],
    "xml": ["<a b='é'>&amp;</a>", "only text", "<!DOCTYPE a><a/>", '<?xml version="1.1"?><a/>'],
    "jsonpath": ['$.a[*] ? (@ > 1.50)', 'strict $."é"'],
    "point": ["(0.1,NaN)", "(-0,1e300)"],
    "line": ["{1,-1,0.1}"],
    "lseg": ["[(0,0),(0.1,1)]"],
    "box": ["(0,0),(1,2)", "(0,0),(2,1)"],
    "box[]": ["{(0,0),(1,2);(0,0),(2,1)}"],
    "path": ["[(0,0),(1,1)]", "((0,0),(1,1))"],
    "polygon": ["((0,0),(1,1),(0.1,0))"],
    "circle": ["<(0,0),1>", "<(5,5),1>"],
    "xid": ["0", "4294967295"],
    "cid": ["0", "7"],
    "refcursor": ["a cursor"],
    "pg_snapshot": ["10:20:10,14"],
    "txid_snapshot": ["10:20:"],
}
# Their values name objects of one database, or cannot be written by an application.
LOCAL_TYPES = r"^(reg.*|aclitem|gtsvector|pg_(node_tree|ndistinct|dependencies|mcv_list|brin_.*))$"
ODD_SESSION = ("set timezone = 'Asia/Kathmandu'; set datestyle = 'SQL, DMY'; set intervalstyle = sql_standard; "
               "set extra_float_digits = -5; set bytea_output = escape;")
TYPES = SORTABLE | UNSORTABLE


def literals(type_name):
    return ["'" + value.replace("'", "''") + f"'::{type_name}" for value in TYPES[type_name]]


def test_the_lists_cover_every_built_in_type(postgres):
    assert postgres.database("postgres").run("""
        select typname from pg_type where typnamespace = 'pg_catalog'::regnamespace and typtype in ('b', 'r', 'm')
        and typname !~ '^_' and typname !~ %s and oid <> all (%s::regtype[])""", LOCAL_TYPES, list(TYPES)) == []


@pytest.mark.parametrize("part", range(3))
@pytest.mark.slow
def test_as_key_and_identity(direct, part):
    types = dict(enumerate(list(SORTABLE)[part::3]))
    source = direct.add_source("".join(
        f"create table t{n} (id {name} primary key, key {name}, step int default 0);"
        f"insert into t{n} select v, v from (values ({'), ('.join(literals(name))})) given (v);"
        for n, name in types.items()))
    queries = {f"by_{n}": f"select key, step, id from t{n}" for n in types}
    direct.launch({f"by_{n}": {"table": f"t{n}", "key": "key", "include": "step"} for n in types})
    assert_indexes(direct, queries)

    for change in ("update t{n} set step = 1", "delete from t{n} where id = {first}",
                   "update t{n} set id = {first}, key = null where id = {last}"):
        source.run(ODD_SESSION + ";".join(change.format(n=n, first=literals(name)[0], last=literals(name)[-1])
                                          for n, name in types.items()))
        assert_indexes(direct, queries)
    assert direct.dead_letters() == 0


@pytest.mark.sanitize
def test_as_included_columns_by_backfill_change_and_rebuild(site):
    def rows(first_id):
        columns = [literals(name) + ["null"] for name in TYPES]
        return "insert into t values " + ", ".join(
            f"({first_id + n}, {', '.join(values[n % len(values)] for values in columns)})" for n in range(10))

    source = site.add_source(
        f"create table t (id int primary key, {', '.join(f'c{n} {name}' for n, name in enumerate(TYPES))}); {rows(0)}")
    site.launch({"whole": {"table": "t", "key": "id", "include": "all"}})
    assert column_types(source, "t").items() <= column_types(site.store, "whole").items()

    # A box and a circle are "equal" to any other of the same area.
    same_area = ", ".join(f"c{list(TYPES).index(name)} = {literals(name)[1]}" for name in ("box", "circle"))
    source.run(f"{ODD_SESSION} {rows(100)}; update t set {same_area} where id = 0")
    assert_indexes(site, {"whole": "table t"})
    site.command("rebuild", "whole")
    assert_indexes(site, {"whole": "table t"})
    assert site.dead_letters() == 0


def test_identities_that_are_equal_but_not_identical(direct):
    respellings = {"numeric": ("1.0", "1.00"), "float8": ("0", "-0"), "interval": ("1 day", "24 hours"),
                   "jsonb": ("[1.0]", "[1]"), "bpchar": ("a", "a "), "citext": ("ann", "ANN")}
    shared = "create extension citext;"
    if has_icu(direct.postgres):
        respellings["text collate caseless"] = ("ann", "ANN")
        shared += "create collation caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);"
    direct.store.run(shared)
    source = direct.add_source(shared + "".join(
        f"create table t{n} (id {name} primary key, town text); insert into t{n} values ('{old}', 'a');"
        for n, (name, (old, _)) in enumerate(respellings.items())))
    numbers = range(len(respellings))
    direct.launch({f"by_{n}": {"table": f"t{n}", "key": "town"} for n in numbers})
    for spelling in (1, 0):
        source.run(";".join(f"update t{n} set id = '{pair[spelling]}'" for n, pair in enumerate(respellings.values())))
        assert_indexes(direct, {f"by_{n}": f"select town, id from t{n}" for n in numbers})


def test_types_that_users_and_extensions_define(direct):
    shared = """create extension hstore; create extension ltree; create type pair as (a int, b text);
                create type span as range (subtype = float8);"""
    direct.store.run(shared)
    source = direct.add_source(shared + """
        create type mood as enum ('sad', 'so so', 'happy');
        create domain positive as int check (value > 0);
        create domain small as positive check (value < 100);
        create domain moods as mood[];
        create table t (id small, feeling mood, two pair, width span, path ltree, bag hstore, history moods,
                        sizes small[], primary key (feeling, id));
        insert into t values (1, 'sad', (null, null), '[0.1,)', 'a.b', 'a=>NULL', '{"so so"}', '{1}'),
                             (2, 'happy', null, 'empty', '', '', '{}', null),
                             (3, 'so so', (1, ''), null, null, null, null, '{}')""")
    direct.launch({"whole": {"table": "t", "key": ["two", "path"], "include": "all"}})
    source.run("update t set feeling = 'so so', bag = 'b=>1' where id = 1;"
               "update t set two = (null, null) where id = 2")
    assert_indexes(direct, {"whole": "table t"})

    # A constraint that came later must not keep the old key from being read as a delete.
    source.run("delete from t where id = 3; alter domain small add check (value <> 3) not valid", role=ADMIN)
    assert_indexes(direct, {"whole": "table t"})
    assert direct.dead_letters() == 0


def test_expressions_mean_in_the_store_what_they_mean_on_the_source(direct):
    source = direct.add_source(fit_collations(direct.postgres, """
        create type mood as enum ('sad', 'happy');
        create domain word as text collate "en-x-icu";
        create table t (id int primary key, feeling mood, padded char(5), name word, price numeric(5, 2),
                        at timestamptz);
        insert into t values (1, 'sad', 'a', 'Zoë', 1.5, '2020-01-01 23:00+00'), (2, 'happy', '', 'ann', 0, null)"""))
    computed = {"is_sad": "feeling = 'sad'", "listed": "feeling in ('happy')", "joined": "padded || '|'",
                "is_early": "name < 'b'", "loud": "upper(name)", "third": "price / 3", "cut": "name::varchar(2)",
                "day": "(at at time zone 'Asia/Tokyo')::date", "constant": "1.50", "nothing": "null::int"}
    direct.launch({"worked_out": {"table": "t", "compute": computed, "key": list(computed)}})
    source.run("insert into t select -id, feeling, padded, name, price, at from t")
    columns = ", ".join(f"{sql} as {name}" for name, sql in computed.items())
    assert_indexes(direct, {"worked_out": f"select {columns}, id from t"})
