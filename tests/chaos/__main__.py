import argparse
import functools
import json
import pathlib
import shutil
import signal
import sys
import tempfile
import time

from .faults import KINDS
from .storm import run_storm


def main():
    parser = argparse.ArgumentParser(prog="tests/chaos/run.sh", description=(
        "Runs writers on two shards while faults hit the daemons, the databases, the broker and the network, all of "
        "which it starts itself. Fails if an index differs from its source at a quiet point, if a write fails, if a "
        "token is reported applied too early, or if a claimed key is held twice. Prints its figures as JSON."))
    parser.add_argument("--seed", type=int, default=1, help="fixes the faults, their targets and their times")
    parser.add_argument("--faults", type=int, default=1000, help="how many to inflict (default: 1000)")
    parser.add_argument("--kafka", action="store_true", help="go through a broker")
    parser.add_argument("--brokers", type=int, choices=[1, 3],
                        help="go through this many brokers; three add leader changes and unclean elections")
    parser.add_argument("--wal", action="store_true", help="capture from the WAL, lose slots, and switch to and fro")
    parser.add_argument("--export", action="store_true", help="export two indexes to Azurite, and harm that too")
    parser.add_argument("--only", nargs="+", default=KINDS, choices=KINDS, metavar="KIND",
                        help="inflict only these kinds")
    parser.add_argument("--without", nargs="+", default=[], choices=KINDS, metavar="KIND",
                        help="leave out these kinds, of: " + ", ".join(KINDS))
    options = parser.parse_args()
    brokers = options.brokers or int(options.kafka)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped

    say = functools.partial(print, file=sys.stderr, flush=True)
    directory, began = pathlib.Path(tempfile.mkdtemp(prefix="outdex-chaos-")), time.monotonic()
    say(f"Logs are in {directory}, and stay there if the run fails.")
    figures = run_storm(directory, options.seed, options.faults, brokers,
                        [name for name in options.only if name not in options.without], say,
                        has_wal=options.wal, has_export=options.export)
    shutil.rmtree(directory)
    print(json.dumps({"seed": options.seed, "brokers": brokers, "seconds": round(time.monotonic() - began),
                      **figures}, indent=2))


main()
