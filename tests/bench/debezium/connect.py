"""One standalone Kafka Connect worker. It outlives the runs, so that its code stays compiled."""

import contextlib
import http.client
import json
import os
import pathlib
import subprocess
from typing import Any

from support.ports import accepts, claim_port
from support.waiting import until

from . import settings

# At WARN, Debezium's metrics queue logs a line for each record that it drops, which slows a drain.
LOGGING = """\
appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%d %p %c{1} %m%n
rootLogger.level=ERROR
rootLogger.appenderRef.out.ref=out
"""


class Connect:
    def __init__(self, directory: pathlib.Path, broker: str, collector: str) -> None:
        self.port, self.log = claim_port(), directory / "connect.log"
        jars = subprocess.check_output([pathlib.Path(__file__).with_name("jars.sh")], text=True).strip()
        worker = {
            "bootstrap.servers": broker,
            "listeners": f"http://127.0.0.1:{self.port}",
            "key.converter": settings.JSON,
            "value.converter": settings.JSON,
            "offset.storage.file.filename": directory / "offsets",
            "plugin.discovery": "service_load",
        }
        (directory / "worker.properties").write_text("".join(f"{name}={value}\n" for name, value in worker.items()))
        (directory / "log4j2.properties").write_text(LOGGING)
        with self.log.open("w") as output:
            self.process = subprocess.Popen(
                ["java", *settings.HEAP, f"-XX:+Use{collector}GC", "-cp", f"{jars}/*",
                 "-Dlog4j2.configurationFile=log4j2.properties", "org.apache.kafka.connect.cli.ConnectStandalone",
                 "worker.properties"], cwd=directory, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def await_ready(self) -> None:
        until(lambda: self.process.poll() is not None or accepts(self.port) and self.call("GET", "/health")[0] == 200,
              180)
        if self.process.poll() is not None:
            raise RuntimeError("Kafka Connect did not start:\n" + self.log.read_text()[-3000:])

    def schedule(self, policy: str) -> None:
        """As `chrt --all-tasks` does. Threads that start later inherit it."""
        for thread in os.listdir(f"/proc/{self.process.pid}/task"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setscheduler(int(thread), getattr(os, f"SCHED_{policy.upper()}"), os.sched_param(0))

    def call(self, method: str, path: str, body: object = None) -> tuple[int, str]:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def require(self, method: str, path: str, body: object = None) -> Any:
        status, answer = self.call(method, path, body)
        if status >= 300:
            raise RuntimeError(f"Kafka Connect answered {method} {path} with {status}: {answer}")
        return answer and json.loads(answer)

    def add(self, name: str, config: settings.Settings) -> None:
        texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in config.items()}
        self.require("PUT", f"/connectors/{name}/config", texts)

    def remove_all(self) -> None:
        for name in self.require("GET", "/connectors"):
            self.require("DELETE", f"/connectors/{name}")

    def running_tasks(self) -> int:
        """Raises the error of a task that failed."""
        connectors = self.require("GET", "/connectors?expand=status").values()
        tasks = [task for connector in connectors for task in connector["status"]["tasks"]]
        for task in tasks:
            if task["state"] == "FAILED":
                raise RuntimeError("a Kafka Connect task failed:\n" + task["trace"])
        return sum(task["state"] == "RUNNING" for task in tasks)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
