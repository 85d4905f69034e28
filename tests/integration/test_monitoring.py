"""The alert rules and the dashboard, against promtool and a real Prometheus."""

import contextlib
import json
import re
import subprocess
import urllib.error
import urllib.parse
import urllib.request

import yaml

from support.deployment import ROOT
from support.observed import BY_TOWN, CUSTOMERS, park
from support.ports import claim_port
from support.waiting import meanwhile, until

PROMETHEUS = ROOT / "deploy/prometheus"
RULES = yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/outdex.json").read_text())


class Prometheus:
    """Runs the project's configuration, but scrapes one daemon, and often."""

    def __init__(self, directory, daemon):
        settings = yaml.safe_load((PROMETHEUS / "prometheus.yml").read_text())
        settings["global"] = {"scrape_interval": "250ms", "evaluation_interval": "250ms"}
        settings["rule_files"] = [str(PROMETHEUS / name) for name in settings["rule_files"]]
        settings["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{daemon.port}"]}]
        (directory / "prometheus.yml").write_text(yaml.safe_dump(settings))
        self.address = f"127.0.0.1:{claim_port()}"
        self.process = subprocess.Popen(["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data",
                                         f"--web.listen-address={self.address}", "--log.level=warn"], cwd=directory)

    def query(self, expression):
        """The series that have a number; none while the server starts."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://{self.address}/api/v1/query?query={urllib.parse.quote(expression)}") as reply:
                return [series for series in json.load(reply)["data"]["result"] if series["value"][1] != "NaN"]
        except urllib.error.URLError as failure:
            assert getattr(failure, "code", 503) == 503, f"{expression}: {failure.read()}"
            return []

    def close(self):
        self.process.kill()
        self.process.wait()


def promtool(*arguments):
    done = subprocess.run(["promtool", *arguments], cwd=PROMETHEUS, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_has_a_passing_case():
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "alerts.test.yml")
    cases = yaml.safe_load((PROMETHEUS / "alerts.test.yml").read_text())["tests"]
    fired = {check["alertname"] for case in cases for check in case["alert_rule_test"] if check.get("exp_alerts")}
    assert fired == {rule["alert"] for rule in RULES}


def test_every_alert_links_to_a_section_of_the_manual():
    sections = {f"docs/{page.name}#{heading.lower().replace(' ', '-')}" for page in ROOT.glob("docs/*.md")
                for heading in re.findall(r"^##+ (.*)", page.read_text(), re.M)}
    assert {rule["annotations"]["runbook"] for rule in RULES} <= sections


def disconnect_relay(source):
    """Counts as no failure if the relay was about to reconnect anyway, as it does after an `apply`."""
    source.run("select pg_terminate_backend(pid) from pg_stat_activity "
               "where datname = current_database() and application_name = 'outdex relay'")


def test_prometheus_answers_every_dashboard_query_and_raises_an_alert(direct, tmp_path):
    source = direct.add_source(CUSTOMERS + """
        create table orders as select generate_series(1, 50000) id; alter table orders add primary key (id); analyze""")
    indexes = BY_TOWN | {"by_age": {"table": "customers", "key": ["age"], "unique": True}}
    daemon = direct.launch(indexes, backfill_rate=100)
    queries = [target["expr"].replace("$job", "outdex").replace("$__rate_interval", "1m")
               for panel in DASHBOARD["panels"] for target in panel["targets"]]
    # A slot's metrics are there only with `capture: wal`, whose own tests read them.
    queries += {name for rule in RULES for name in re.findall(r"outdex_(?!slot_)\w+", rule["expr"])}
    queries.append('ALERTS{alertname="OutdexDeadLetters", index="by_town"}')

    with contextlib.closing(Prometheus(tmp_path, daemon)) as prometheus:
        # Something for each panel to show: dead letters, a slow build, a failed attempt, and writes.
        park(direct, rows=1)
        direct.apply(indexes | {"by_id": {"table": "orders", "key": ["id"]}}, backfill_rate=100)
        until(lambda: disconnect_relay(source) or daemon.metric("outdex_errors_total"))
        with meanwhile(lambda: source.run("update customers set town = random() where id = 50"), pause=0.1):
            for query in queries:
                print(query)
                until(lambda: prometheus.query(query))
