"""The keys of entities sort as PostgreSQL sorts their values, and are what docs/exports.md says."""

import datetime
import random
import re
import struct
import uuid

import pytest

from support.postgres import ADMIN

pytestmark = pytest.mark.xdist_group("export keys")

SIGNS = "\x01\t !#%'-./09:?@AZ[\\_`az{~\x7féU\u036f\u0370я€東\ud7fe\ud7ff\uff01😀"
ALPHABET = "!-0123456789:ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz~"


def text(dice):
    return "".join(dice.choices(SIGNS, k=dice.randrange(4)))


def integer(bits):
    return lambda dice: dice.randrange(-1 << bits - 1, 1 << bits - 1) >> dice.randrange(bits)


def decimal(dice):
    return f"{dice.randrange(-2000, 2000)}e{dice.randrange(-6, 6)}"


def moment(dice):
    return datetime.datetime(2000, 1, 1) + datetime.timedelta(microseconds=integer(56)(dice))


NOT_NUMBERS, ENDS_OF_TIME = ["NaN", "Infinity", "-Infinity", "0", "-0"], ["infinity", "-infinity", "0044-03-15 BC"]
# type -> (a random value, the odd ones)
TYPES = {
    "text": (text, []), "varchar(9)": (text, []), "char(4)": (text, []),
    "int2": (integer(16), [-32768, 32767]), "int4": (integer(32), []), "int8": (integer(64), [-1 << 63, (1 << 63) - 1]),
    "numeric": (decimal, [*NOT_NUMBERS, "1.0", "1.00", "1e200", "-1e-200"]), "float4": (decimal, NOT_NUMBERS),
    "float8": (lambda dice: struct.unpack("d", dice.randbytes(8))[0], [*NOT_NUMBERS, "5e-324", "-5e-324"]),
    "timestamp": (moment, ENDS_OF_TIME), "timestamptz": (moment, ENDS_OF_TIME),
    "date": (lambda dice: moment(dice).date(), ENDS_OF_TIME), "time": (lambda dice: moment(dice).time(), ["24:00"]),
    "bool": (lambda dice: dice.random() < 0.5, []), "uuid": (lambda dice: uuid.UUID(bytes=dice.randbytes(16)), []),
    "bytea": (lambda dice: "\\x" + bytes(dice.choices([0, 1, 0x7f, 0xff], k=dice.randrange(4))).hex(), []),
}


@pytest.fixture(scope="module")
def store(deploy):
    """For the type at place N, the indexes upN and downN have it as their key's second and third columns."""
    with deploy() as site:
        site.add_source("".join(f"create table t{n} (id int primary key, a {name}, b {name});"
                                for n, name in enumerate(TYPES)))
        site.apply({f"{way}{n}": {"table": f"t{n}", "key": ["id", f"a {order}", "b"]}
                    for n in range(len(TYPES)) for way, order in (("up", "asc"), ("down", "desc"))}
                   | {f"first{n}": {"table": f"t{n}", "key": ["a"]} for n in range(len(TYPES))})
        site.store.run("create role reader_of_keys login", role=ADMIN)
        yield site.store


@pytest.mark.parametrize("place, name", enumerate(TYPES))
def test_keys_sort_as_their_values_do(store, place, name):
    dice, (make, odd) = random.Random(place), TYPES[name]
    values = [None, *map(str, odd), *(str(make(dice)) for _ in range(60))]
    pairs = [*zip(values, values), *(dice.choices(values, k=2) for _ in range(100))]
    typed = f"::{name}" + ' collate "C"' * (make is text)

    for way, order in (("up", "asc"), ("down", "desc")):
        ranks = store.run(f"""
            select dense_rank() over (order by a{typed} {order}, b{typed}),
                   dense_rank() over (order by key collate "C"), key
            from unnest(%s::text[], %s::text[]) v (a, b), outdex.row_key('{way}{place}', a, b) key""",
                          *map(list, zip(*pairs)), role="reader_of_keys")
        assert [(by_value, key) for by_value, by_key, key in ranks if by_value != by_key] == []
        assert all(sign in ALPHABET or "\u0370" <= sign <= "\ud7ff" for _, _, key in ranks for sign in key)
    distinct, partitions = store.run(f"""
        select count(distinct v{typed}), count(distinct outdex.partition_key('first{place}', v))
        from unnest(%s::text[]) v""", values)[0]
    assert partitions == distinct + 1 + name.startswith("float")  # NULL has one, and so has -0.


def test_the_manuals_code_gives_the_same_keys(store, pytestconfig):
    page, manual = (pytestconfig.rootpath / "docs/exports.md").read_text(), {}
    exec(re.search(r"```python\n(import re.*?)```", page, re.S)[1], manual)
    dice = random.Random(1)
    for value in [None, *(text(dice) for _ in range(200))]:
        assert store.value("select outdex.partition_key('first0', %s)", value) == manual["partition_key"](value)
        assert store.value("select outdex.row_key('down0', %s::text)", value) == manual["part"](value, descending=True)
    for value in [integer(64)(dice) for _ in range(20)]:
        assert store.value("select outdex.row_key('up5', %s)", str(value)) == manual["part"](value)
