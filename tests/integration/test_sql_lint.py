"""Static checks of every routine in the schema outdex, including those that `apply` generates.

PostgreSQL looks at a PL/pgSQL statement only when it first runs, and `apply` installs routines with
check_function_bodies off. Without these checks, a misspelt column in a rare branch would first show in production.

Line numbers count from the start of the routine's body. To silence a false finding, put
`perform 'pragma:disable:check';` before it: that holds to the end of the enclosing block.
"""

import psycopg2
import pytest

from support.postgres import ADMIN

pytestmark = [pytest.mark.quick, pytest.mark.xdist_group("routines")]

# A trigger function can only be checked against a table, so it is checked against a table that it is attached to.
PLPGSQL_FINDINGS = """
    select routine.oid::regprocedure::text, finding.lineno, finding.level, finding.message
    from pg_proc routine
    join pg_language language on language.oid = routine.prolang
    left join lateral (select tgrelid, tgoldtable, tgnewtable from pg_trigger
                       where tgfoid = routine.oid order by tgnewtable, oid limit 1) attached on true
    cross join lateral lint.plpgsql_check_function_tb(
        routine.oid::regprocedure, relid => coalesce(attached.tgrelid, 0),
        oldtable => attached.tgoldtable, newtable => attached.tgnewtable,
        fatal_errors => false, other_warnings => true, extra_warnings => true) finding
    where routine.pronamespace = 'outdex'::regnamespace and language.lanname = 'plpgsql'
      and (routine.prorettype <> 'trigger'::regtype or attached.tgrelid is not null)
    order by 1, 2"""

ROUTINES_IN = """
    select routine.oid, routine.oid::regprocedure::text, routine.prosrc
    from pg_proc routine join pg_language language on language.oid = routine.prolang
    where routine.pronamespace = 'outdex'::regnamespace and language.lanname = %s
    order by 2"""

# Warnings that are not worth having, by a part of their text.
IGNORED_WARNINGS = (
    "target type is different type than source type",  # comes for every untyped literal, as in `names text[] := '{}'`
    "is maybe unmodified",  # comes for every RETURN QUERY EXECUTE
    "control reached end of function without RETURN",  # only a guess; where it is certain, it is an error
)

# The fields of a record that EXECUTE fills are unknown. In a routine with such a record, these findings are false.
UNKNOWN_RECORD = "cannot determinate a result of dynamic SQL"
CAUSED_BY_UNKNOWN_RECORD = (UNKNOWN_RECORD, "is not assigned yet", "never read variable")

# This routine reads the catalogs of Citus and TimescaleDB, once it has found that they are installed.
UNCHECKABLE_ROUTINES = ("outdex.extension_tables(",)


@pytest.fixture
def session(routines):
    """A superuser's transaction, which is rolled back."""
    with routines.session(ADMIN) as session:
        session.run("begin")
        yield session


def plpgsql_findings(session):
    if not session.value("select count(*) from pg_available_extensions where name = 'plpgsql_check'"):
        pytest.skip("this PostgreSQL has no plpgsql_check")
    session.run("create schema lint; create extension plpgsql_check schema lint")
    rows = session.run(PLPGSQL_FINDINGS)
    with_unknown_record = {routine for routine, _, _, message in rows if UNKNOWN_RECORD in message}

    def is_ignored(routine, level, message):
        return (routine.startswith(UNCHECKABLE_ROUTINES)
                or (level != "error" and any(part in message for part in IGNORED_WARNINGS))
                or (routine in with_unknown_record and any(part in message for part in CAUSED_BY_UNKNOWN_RECORD)))

    return [f"{routine}, line {line or '?'}: {level}: {message}"
            for routine, line, level, message in rows if not is_ignored(routine, level, message)]


def sql_findings(session):
    """Runs the validator that CREATE FUNCTION would have run with check_function_bodies on."""
    findings = []
    session.run("set local check_function_bodies = on; savepoint validation")
    for oid, routine, body in session.run(ROUTINES_IN, "sql"):
        try:
            session.run("select fmgr_sql_validator(%s)", oid)
        except psycopg2.Error as error:
            session.run("rollback to validation")
            position = error.diag.internal_position
            line = body[:int(position)].count("\n") + 1 if position else "?"
            findings.append(f"{routine}, line {line}: error: {error.diag.message_primary}")
    return findings


def assert_none(findings):
    if findings:
        pytest.fail(f"{len(findings)} findings:\n" + "\n".join(findings), pytrace=False)


def test_plpgsql_routines_have_no_findings(session):
    assert_none(plpgsql_findings(session))


def test_sql_routines_are_valid(session):
    assert_none(sql_findings(session))


def test_the_checks_find_planted_mistakes(session):
    session.run("""
        set local check_function_bodies = off;
        create function outdex.planted_in_sql() returns int language sql as $$
            select misspelt from public.customers $$;
        create function outdex.planted_in_plpgsql() returns void language plpgsql as $$
        declare
            forgotten int;
        begin
            perform misspelt from public.customers;
            perform 'pragma:disable:check';
            perform silenced from public.customers;
        end $$""")
    assert 'outdex.planted_in_sql(), line 2: error: column "misspelt" does not exist' in sql_findings(session)
    findings = plpgsql_findings(session)
    assert 'outdex.planted_in_plpgsql(), line 5: error: column "misspelt" does not exist' in findings
    assert 'outdex.planted_in_plpgsql(), line 3: warning: unused variable "forgotten"' in findings
    assert not [finding for finding in findings if "silenced" in finding]
