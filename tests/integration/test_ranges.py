"""Neighbouring integer keys are read in one scan, which must give what reading each would."""

import pytest

from support.indexes import assert_indexes

INDEX = {"ix": {"table": "t", "key": ["share"]}}
TABLES = {"t": {"derive": {"share": "1000 / parts"}}}
QUERY = {"ix": "select 1000 / parts as share, id from t where parts <> 0"}


@pytest.mark.sanitize
@pytest.mark.parametrize("layout", ["", "partition by hash (id);" + "".join(
    f"create table t{n} partition of t for values with (modulus 3, remainder {n});" for n in range(3))],
                         ids=["plain", "hash"])
def test_rows_in_the_gaps_are_left_alone_and_missing_ones_are_deleted(direct, layout):
    source = direct.add_source(f"create table t (id int primary key, parts int) {layout};"
                               "insert into t select n, abs(n) from generate_series(-600, 600) n")
    direct.launch(INDEX, tables=TABLES).stop()
    # One row at a time, so that the keys are noted in order. Row 0 cannot be read, and lies in a gap.
    source.run("""do $$ begin for n in -600..600 loop
                      delete from t where id = n and n % 3 <> 0 and (n % 5 = 0 or abs(n) > 590);
                      update t set parts = 7777 where id = n and n % 3 <> 0;
                  end loop; end $$""")
    daemon = direct.start()
    direct.command("wait", expect=None)
    assert daemon.metric("outdex_records_published_total") == 800 and direct.dead_letters() == 1
    source.run("delete from t where id = 0")
    assert_indexes(direct, QUERY)
