"""A short chaos run in each mode. tests/chaos/run.sh makes long runs."""

import pytest

from chaos.faults import KINDS
from chaos.storm import run_storm

SLOW_KINDS = {"kill_broker", "restart_broker", "lose_tail", "run_copy"}


@pytest.mark.parametrize("with_kafka", [pytest.param(False, marks=pytest.mark.slow), True],
                         ids=["direct", "brokered"])
def test_indexes_writes_and_tokens_survive_random_faults(request, tmp_path, with_kafka):
    if with_kafka:
        request.getfixturevalue("kafka")  # skips where no broker can run
    figures = run_storm(tmp_path, 1, 25, int(with_kafka), [name for name in KINDS if name not in SLOW_KINDS])
    assert figures["writes"] > 0 and figures["claims granted"] > 0 and figures["claims refused"] > 0
