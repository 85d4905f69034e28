"""examples/commands-first, on real Kafka."""

import contextlib
import runpy
import subprocess
import sys
import uuid

import confluent_kafka
from confluent_kafka.admin import NewTopic

from support.deployment import ROOT
from support.indexes import assert_indexes
from support.waiting import until

FOLDER = ROOT / "examples/commands-first"


@contextlib.contextmanager
def consumer():
    with subprocess.Popen([sys.executable, FOLDER / "bank.py", "consume"]) as process:
        try:
            yield
        finally:
            process.kill()


def test_each_command_is_applied_once_in_spite_of_repeats_and_a_kill(brokered, monkeypatch):
    bank, topic = brokered.add_source((FOLDER / "schema.sql").read_text()), brokered.prefix + "-commands"
    brokered.stores, brokered.file = brokered.sources, FOLDER / "outdex.yaml"
    for name, value in {"BANK_URL": bank.url(), "BROKERS": brokered.kafka.address, "COMMANDS_TOPIC": topic}.items():
        monkeypatch.setenv(name, value)
    brokered.kafka.administer("create_topics", [NewTopic(topic, 1, 1)])
    brokered.command("apply")
    brokered.start()

    producer, post = confluent_kafka.Producer(brokered.kafka.properties), runpy.run_path(FOLDER / "bank.py")["post"]
    commands = [(account, 5, str(uuid.uuid4())) for account in range(1, 11) for _ in range(10)]
    for command in commands * 2:
        post(producer, *command)
    assert producer.flush(60) == 0

    with bank.session() as blocker:
        blocker.run("begin; select from accounts where id = 6 for update")
        with consumer():  # It is killed halfway through a command.
            until(lambda: bank.value("select count(*) from pg_stat_activity where wait_event = 'transactionid' "
                                     "and datname = current_database() and query like 'update accounts%%'"))
    assert bank.value("select count(*) from applied_commands") == 50
    with consumer():
        shown = subprocess.check_output([sys.executable, FOLDER / "bank.py", "deposit", "3", "7"], text=True)

    assert shown == "the richest account is 3, with 57\n"
    assert bank.run("select id, balance from accounts order by id") == [(n, 57 if n == 3 else 50) for n in range(1, 11)]
    assert_indexes(brokered, {"accounts_by_balance": "select balance, id from accounts"})
