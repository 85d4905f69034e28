"""What the tests of status, metrics and the status page share."""

CUSTOMERS = """
    create table customers (id int primary key, town text, age int, email text);
    insert into customers select g, 'town' || g, g from generate_series(1, 100) g;
"""
BY_TOWN = {"by_town": {"table": "customers", "key": ["town"]}}
PRIVATE = "Private Lane"


def problems(site):
    """The last problem of each kind that `outdex status` reports."""
    return {problem["kind"]: problem for problem in site.status()["problems"]}


def park(site, rows):
    """Makes `rows` dead letters in by_town. Their records contain PRIVATE."""
    site.store.run("alter table by_town add check (town <> %s)", PRIVATE)
    next(iter(site.sources.values())).run("update customers set town = %s where id <= %s", PRIVATE, rows)
    site.wait("by_town")


def causes(status):
    """The problems of a status report that follow from no other problem."""
    return [problem for problem in status["problems"] if "follows_from" not in problem]
