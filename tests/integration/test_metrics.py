"""The daemon's HTTP routes, and that its figures stay true while something is stuck."""

import contextlib
import http.client
import os
import pathlib
import signal
import subprocess

import pytest

from support.deployment import ROOT
from support.observed import BY_TOWN, CUSTOMERS, park, problems
from support.ports import claim_port
from support.postgres import Postgres
from support.waiting import until

STUCK = 2.5  # more than an idle index ever shows


def lag(daemon):
    return daemon.metric("outdex_index_lag_seconds", index="by_town", source="main")


def await_growing_lag(daemon):
    seen = until(lambda: (lag(daemon) or 0) > STUCK and lag(daemon))
    until(lambda: lag(daemon) > seen)


def await_low_lag(daemon):
    until(lambda: lag(daemon) is not None and lag(daemon) < STUCK)


@contextlib.contextmanager
def unanswering(database):
    """Freezes the sessions of the status probes: their connections stay open, and say nothing."""
    pids = [pid for pid, in database.run("select pid from pg_stat_activity where datname = current_database() "
                                         "and application_name = 'outdex status'")]
    assert pids
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def test_metrics_are_well_formed_true_and_documented(direct):
    direct.add_source(CUSTOMERS)
    daemon = direct.launch(BY_TOWN | {'odd\\name': {"table": "customers", "key": ["age"]}})
    park(direct, rows=3)
    until(lambda: daemon.metric("outdex_dead_letters", index="by_town") == 3)
    until(lambda: daemon.metric("outdex_problems") == 1)  # the source may last have been read before it had a relay
    assert daemon.metric("outdex_problems", kind="dead_letters") == 1
    assert daemon.metric("outdex_healthy") == 0
    assert daemon.metric("outdex_index_state", index="by_town", state="ready") == 1
    assert daemon.metric("outdex_records_published_total", source="main") >= 103

    text = daemon.get("/metrics")[1]
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, text=True, capture_output=True)
    assert checked.returncode == 0, checked.stderr
    names = [line.split()[2] for line in text.splitlines() if line.startswith("# TYPE")]
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert names and [name for name in names if f"`{name}`" not in manual] == []


def test_lag_grows_while_the_store_is_blocked(site):
    source = site.add_source(CUSTOMERS)
    daemon = site.launch(BY_TOWN, max_lag=f"{int(STUCK * 1000)}ms")
    with site.store.session() as blocker:
        blocker.run("begin; lock table by_town")
        source.run("update customers set town = 'Leeds' where id = 1")
        await_growing_lag(daemon)
        until(lambda: "pg_terminate_backend" in problems(site)["lag"]["remedy"])
        assert daemon.get("/healthz")[0] == daemon.get("/readyz")[0] == 200
    await_low_lag(daemon)


def test_lag_and_backlog_grow_while_the_relay_is_stopped(brokered):
    source = brokered.add_source(CUSTOMERS)
    brokered.apply(BY_TOWN)
    relay, worker = brokered.start("--only", "relay"), brokered.start("--only", "worker")
    brokered.wait()
    relay.stop()
    source.run("update customers set town = 'Leeds' where id <= 5")
    await_growing_lag(worker)
    until(lambda: worker.metric("outdex_outbox_pending", source="main") == 5)
    assert worker.metric("outdex_source_relayed", source="main") == 0


@pytest.mark.slow
def test_a_silent_store_makes_lag_grow_and_other_figures_vanish(direct):
    direct.add_source(CUSTOMERS)
    daemon = direct.launch(BY_TOWN)
    await_low_lag(daemon)
    with unanswering(direct.store):
        direct.postgres.admin(f"alter database {direct.store.name} allow_connections false")
        await_growing_lag(daemon)
        until(lambda: daemon.metric("outdex_store_up") == 0)
        assert daemon.metric("outdex_dead_letters") is None and daemon.metric("outdex_index_state") is None
        assert daemon.metric("outdex_healthy") == 0 and lag(daemon) > STUCK
        direct.postgres.admin(f"alter database {direct.store.name} allow_connections true")
        until(lambda: daemon.metric("outdex_healthy") == 1 and daemon.metric("outdex_dead_letters") == 0)


def test_lag_is_measured_on_the_clock_of_the_source(deploy, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("LD_PRELOAD", str(next(pathlib.Path("/usr/lib").glob("*/faketime/libfaketime.so.1"))))
        patch.setenv("FAKETIME", "-1h")
        slow_server = Postgres()
    with contextlib.closing(slow_server), deploy() as site:
        source = site.add_source(CUSTOMERS, server=slow_server)
        assert source.value("select now() < %s::timestamptz - interval '30 min'", site.store.value("select now()"))
        await_low_lag(site.launch(BY_TOWN))
        assert site.status()["healthy"]


def test_a_daemon_with_a_dead_source_is_alive_and_shows_no_figure_for_it(direct):
    source = direct.add_source(CUSTOMERS)
    direct.apply(BY_TOWN)
    nowhere = f"postgresql://app:hunter2@127.0.0.1:{claim_port()}/shop"
    direct.file.write_text(direct.file.read_text().replace(source.url(), nowhere))
    daemon = direct.start()
    until(lambda: daemon.metric("outdex_source_up", source="main") == 0)
    assert daemon.get("/healthz") == daemon.get("/readyz") == (200, "ok\n")
    assert daemon.metric("outdex_outbox_pending") is None and lag(daemon) is None
    assert "hunter2" not in daemon.get("/status.json")[1] + daemon.get("/metrics")[1]


def test_wrong_requests_and_addresses_are_refused(direct):
    direct.add_source(CUSTOMERS)
    direct.apply(BY_TOWN)
    daemon = direct.start()
    assert daemon.get("/status.html")[0] == 404
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", daemon.port, timeout=30)) as client:
        for method, body, status in (("POST", "x" * 1000, 405), ("HEAD", None, 200)):
            client.request(method, "/metrics", body)
            reply = client.getresponse()
            reply.read()
            assert reply.status == status

    assert "--listen" in direct.command("run", "--listen", f"127.0.0.1:{daemon.port}", expect=2).stderr
    assert "HOST:PORT" in direct.command("run", "--listen", "127.0.0.1:99999", expect=2).stderr
