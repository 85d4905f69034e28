"""The tutorial's commands work as they stand."""

import contextlib
import os
import re
import signal
import subprocess

from support.deployment import BINARY, ROOT, assert_sanitary
from support.ports import claim_port


def test_the_tutorial(postgres, tmp_path):
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL))
    address = f"127.0.0.1:{claim_port()}"  # the default port may be in use here
    script = script.replace("outdex run", f"outdex run --listen {address}").replace("127.0.0.1:9464", address)
    # The metrics come from a periodic reading, which may be older than the index when no person types the commands.
    script = re.sub(r"^curl .*", r"until \g<0>; do sleep 0.2; done", script, flags=re.MULTILINE)
    shop = postgres.new_database()
    environment = os.environ | {"SHOP_URL": shop.url(), "PATH": f"{BINARY.parent}:{os.environ['PATH']}",
                                "no_proxy": "127.0.0.1"}
    environment.pop("OUTDEX_CONFIG", None)

    with subprocess.Popen(["bash", "-euo", "pipefail", "-c", script], cwd=tmp_path, env=environment, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True) as shell:
        try:
            status = shell.wait(300)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        output = shell.stdout.read()

    assert status == 0, output
    assert_sanitary(output + (tmp_path / "outdex.log").read_text())
    assert "native index" in output and "create or replace trigger" in (tmp_path / "plan.sql").read_text()
    assert re.search(r"Customer 5007 +\| 5007@example.com +\| main", output)
    assert re.search(r"7 \| Bergen", output) and "outdex_index_lag_seconds{" in output
    assert shop.run("select to_regnamespace('outdex'), to_regclass('customers_by_town')") == [(None, None)]
