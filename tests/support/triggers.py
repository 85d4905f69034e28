"""What tests need to know about the kinds of trigger that a source gets."""

import pytest


def skip_without_statement_triggers(source):
    if not source.value("select outdex.allows_statement_triggers()"):
        pytest.skip("this minor release of PostgreSQL gets only row triggers")
