#!/usr/bin/python3
"""Takes each safeguard out of a copy of the tree in turn, and checks that a test notices.

Usage: tests/mutation/run.py [SAFEGUARD...]    Run tests/run.sh once first, to install what the tests need.
"""

import contextlib
import dataclasses
import os
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile

ROOT = pathlib.Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))

from support.kafka import Broker  # noqa: E402


@dataclasses.dataclass(frozen=True)
class Safeguard:
    file: str
    text: str
    without: str
    tests: str  # which should notice, as pytest's -k


SAFEGUARDS = {
    "version-check": Safeguard("sql/routines/store/entry_changes.sql", "and (flags & @CHANGE_IS_LATE@::int8 = 0",
                               "and (true", "test_any_delivery"),
    "repeat-check": Safeguard("indexer/admit.c", "high_water && record->version > high_water->version &&",
                              "high_water &&", "after_its_tombstone_was_purged"),
    "tombstones": Safeguard("sql/routines/store/batch.sql", "where flags & @CHANGE_IS_UNMARKED@::int8 <> 0 and",
                            "where false and", "test_any_delivery"),
    "max-identity": Safeguard("indexer/new_rows.c", "max_identity = highest;", "max_identity = 0;",
                              "test_old_rows_are_not_taken_for_new"),
    "worker-fencing": Safeguard("sql/routines/store/batch.sql", " and serial = given.serial;", ";",
                                "test_a_batch_is_undone"),
    "share-fencing": Safeguard("sql/routines/store/batch.sql", "(build, lane, serial) = (given.build, given.lane, "
                               "given.serial)", "(build, lane) = (given.build, given.lane)", "test_a_share_is_undone"),
    "lease-check": Safeguard("sql/routines/shared/leases.sql", "where name = lease_name and epoch = held) then",
                             "where name = lease_name) then", "test_a_relay_frozen"),
    "producer-fencing": Safeguard("outbox/sink/kafka_sink.c",
                                  "kafka_transactional_id(self->kafka->prefix, self->source->name)",
                                  'text_format("%" PRId64, clock_wall_us())', "test_a_new_relay_fences"),
    "snapshot-difference": Safeguard("sql/routines/source/capture/outbox.sql", "where open >= after_xid and",
                                     "where false and", "test_a_transaction_that_stays_open"),
    "offsets-in-transaction": Safeguard("indexer/indexer.c", "if (!commit_batch(indexer,",
                                        "if (save_progress(indexer, true, error) && !commit_batch(indexer,",
                                        "test_an_outage_parks_nothing"),
    "lineage": Safeguard("common/pg/lineage.c", "if (!watch_run(watch, &verdict, error))", "if (false)",
                         "test_a_copy_of_the_source and direct"),
    "chain": Safeguard("indexer/admit.c", "&& !high_water_holds_link(", "&& false && !high_water_holds_link(",
                       "test_a_worker_notices_lost_records"),
    "blame": Safeguard("common/pg/bisect.c", "if (!is_rows_fault(bisection, first + done, error) ||", "if (false ||",
                       "test_a_passing_fault_of_the_store or test_a_function_that_fails_for_every_row"),
    "audit": Safeguard("audit/auditor.c", "was_due = go_round(", "was_due = false && go_round(",
                       "test_each_kind_of_drift_is_mended and direct"),
    "fingerprint": Safeguard("sql/routines/source/refill/fingerprint.sql", "where fingerprint is distinct from",
                             "where false and fingerprint is distinct from",
                             "test_a_disabled_trigger"),
    "idle-list": Safeguard("sql/routines/store/0_views.sql", "when m.covered >= v.since then",
                           "when v.since > 0 then", "test_a_heartbeat_does_not_cover"),
    "listing-mark": Safeguard("sql/routines/store/listing.sql", "'is_ready', f.version >= marked", "'is_ready', true",
                              "test_rows_on_their_way"),
    "visibility": Safeguard("outbox/capture/decoder.c", "? KEYS_READY : KEYS_COMMITTED",
                            "? KEYS_READY : KEYS_READY",
                            "test_a_commit_that_is_decoded"),
    "slot-position": Safeguard("sql/routines/source/capture/slot.sql", "if reached <= known then", "if true then",
                               "test_harm_to_the_slot and advanced"),
    "rewrite": Safeguard("sql/routines/store/entities.sql", "case when is_claimed then now() else doubted_since end",
                         "doubted_since", "test_a_late_write_does_not_stand and kill"),
}


def first_failure(tree: pathlib.Path, safeguard: Safeguard, brokers: str) -> str | None:
    path = tree / safeguard.file
    original = path.read_text()
    if original.count(safeguard.text) != 1:
        sys.exit(f"{safeguard.file} no longer has `{safeguard.text}` exactly once: update this script")
    path.write_text(original.replace(safeguard.text, safeguard.without))
    try:
        subprocess.run(["ninja", "-C", tree / "build", "outdex"], check=True, stdout=subprocess.DEVNULL)
    finally:
        path.write_text(original)
    tests = subprocess.run(["/usr/bin/python3", "-m", "pytest", "-qx", "-m", "not soak", "-k", safeguard.tests],
                           cwd=ROOT, text=True, stdout=subprocess.PIPE,
                           env=os.environ | {"OUTDEX": str(tree / "build/outdex"), "OUTDEX_TEST_BROKERS": brokers})
    failure = re.search(r"^FAILED (\S+)", tests.stdout, re.MULTILINE)
    return failure[1] if failure else None


def main(names: list[str]) -> int:
    if unknown := set(names) - set(SAFEGUARDS):
        sys.exit(f"unknown: {', '.join(unknown)}. The safeguards are: {', '.join(SAFEGUARDS)}")
    with contextlib.ExitStack() as stack:
        tree = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory())) / "outdex"
        brokers = os.environ.get("OUTDEX_TEST_BROKERS") or stack.enter_context(contextlib.closing(Broker())).address
        shutil.copytree(ROOT, tree, ignore=lambda folder, entries: [
            entry for entry in entries if folder == str(ROOT) and entry.startswith((".git", "build"))])
        subprocess.run(["meson", "setup", "--buildtype=plain", tree / "build", tree], check=True,
                       stdout=subprocess.DEVNULL)
        unnoticed = 0
        for name in names or SAFEGUARDS:
            failure = first_failure(tree, SAFEGUARDS[name], brokers)
            print(f"{name}: {'noticed by ' + failure if failure else 'NOT NOTICED'}", flush=True)
            unnoticed += failure is None
    return 1 if unnoticed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
