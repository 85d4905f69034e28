"""The build's check of the direction between folders."""

import pytest

from check_includes import violations


@pytest.mark.parametrize("includes, complaint", [
    ({"indexer/a.c": "consumer/b.h"}, "indexer/ may use only"),
    ({"common/a.c": "common/../cli/b.h"}, "common/ may use only"),
    ({"audit/a.c": "audit/b.h", "audit/b.c": "audit/a.h"}, "in a circle")])
def test_a_wrong_include_fails_the_build(tmp_path, includes, complaint):
    for file, header in includes.items():
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(f'#include "{header}"\n')
    found, = violations(tmp_path)
    assert complaint in found
