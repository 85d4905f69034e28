"""The samples of each scenario's latest full run, with what they were measured on."""

import datetime
import json
import os
import pathlib
import re
import subprocess
from typing import Any

from support.postgres import binaries

from .rig import Rig, Samples

PUBLISHED = pathlib.Path(__file__).with_name("results.json")

Results = dict[str, dict[str, Any]]  # by scenario


def machine() -> str:
    processor = re.search(r"model name\s*: (.*)", pathlib.Path("/proc/cpuinfo").read_text())
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    postgres = subprocess.check_output([binaries() / "postgres", "--version"], text=True).split()[2]
    return (f"{len(os.sched_getaffinity(0))} cores ({processor[1] if processor else os.uname().machine}), "
            f"{gibibytes:.0f} GiB, PostgreSQL {postgres}")


def entry(rig: Rig, samples: Samples) -> dict[str, Any]:
    return {"date": datetime.date.today().isoformat(), "machine": machine(), "rows": rig.rows, "runs": rig.runs,
            "samples": samples}


def load(file: pathlib.Path) -> Results:
    return json.loads(file.read_text()) if file.exists() else {}


def merge(file: pathlib.Path, results: Results) -> None:
    text = json.dumps(load(file) | results, indent=1)
    file.write_text(re.sub(r"\[[^][]*\]", lambda values: json.dumps(json.loads(values[0])), text) + "\n")
