"""A throwaway Apache Kafka broker, and a client for looking into its topics."""

import dataclasses
import os
import pathlib
import shutil
import subprocess
import tempfile

import confluent_kafka
from confluent_kafka import admin

from .ports import accepts, claim_port
from .releases import CACHE
from .waiting import until

SCRIPT = pathlib.Path(__file__).resolve().parents[2] / "deploy/local-kafka.sh"


@dataclasses.dataclass
class Message:
    partition: int
    key: bytes
    value: bytes
    headers: list = dataclasses.field(default_factory=list)
    offset: int = -1


class Kafka:
    """A client of the broker at `address`."""

    is_shared = True

    def __init__(self, address):
        self.address = address
        self.properties = {"bootstrap.servers": address, "log_level": 0}

    def administer(self, operation, *arguments):
        client = admin.AdminClient(self.properties)
        return [future.result(60) for future in getattr(client, operation)(*arguments).values()]

    def topics(self):
        return admin.AdminClient(self.properties).list_topics(timeout=60).topics

    def group_state(self, group):
        """Gives the state of a consumer group, and the number of its members."""
        found, = admin.AdminClient(self.properties).list_groups(group, timeout=60)
        return found.state, len(found.members)

    def delete_topics(self, topics):
        if topics:
            self.administer("delete_topics", topics)

    def topic_config(self, topic):
        entries, = self.administer("describe_configs", [admin.ConfigResource("topic", topic)])
        return {name: entry.value for name, entry in entries.items()}

    def set_topic_config(self, topic, settings):
        """Replaces every setting of the topic."""
        self.administer("alter_configs", [admin.ConfigResource("topic", topic, set_config=settings)])

    def limit_producer(self, client_id, bytes_per_second):
        """Sets a quota with Kafka's own tool, since the Python client has no call for that."""
        jars = max(CACHE.glob("kafka-[0-9]*/"))
        subprocess.run(["java", "-XX:TieredStopAtLevel=1", "-cp", f"{jars}/*", "kafka.admin.ConfigCommand",
                        "--bootstrap-server", self.address, "--alter", "--entity-type", "clients", "--entity-name",
                        client_id, "--add-config", f"producer_byte_rate={bytes_per_second}"],
                       check=True, capture_output=True)

    def read(self, topic):
        """All committed messages that the topic holds now."""
        reader = confluent_kafka.Consumer(self.properties | {
            "group.id": "tests", "enable.auto.commit": False, "enable.partition.eof": True, "fetch.wait.max.ms": 10})
        open_partitions = set(self.topics()[topic].partitions)
        reader.assign([confluent_kafka.TopicPartition(topic, number, confluent_kafka.OFFSET_BEGINNING)
                       for number in open_partitions])
        found = []
        while open_partitions:
            event = reader.poll(60)
            if event is None:
                raise TimeoutError(f"reading {topic}")
            if not event.error():
                found.append(Message(event.partition(), event.key(), event.value(), event.headers() or [],
                                     event.offset()))
            elif event.error().code() == confluent_kafka.KafkaError._PARTITION_EOF:
                open_partitions.discard(event.partition())
        reader.close()
        return found

    def write(self, topic, messages):
        writer = confluent_kafka.Producer(self.properties | {"enable.idempotence": True})
        outcomes = []
        for message in messages:
            writer.produce(topic, key=message.key, value=message.value, partition=message.partition,
                           headers=message.headers, on_delivery=lambda error, _: outcomes.append(error))
        writer.flush(60)
        assert outcomes == [None] * len(messages)


class Broker(Kafka):
    """Starts a broker for the caller alone. `settings` are further lines of server.properties."""

    is_shared = False
    java_options = "-XX:TieredStopAtLevel=1"  # it is too short-lived for the optimizing compiler
    has_own_session = False

    def __init__(self, *settings):
        self.directory, self.port = pathlib.Path(tempfile.mkdtemp(prefix="outdex-kafka-")), claim_port()
        super().__init__(f"127.0.0.1:{self.port}")
        self.settings = settings
        (self.directory / "controller-port").write_text(str(claim_port()))
        self.start()

    def start(self):
        self.start_process()
        self.topics()

    def start_process(self):
        """Returns once the port is open. The broker may not be answering requests yet."""
        environment = os.environ | ({"JAVA_TOOL_OPTIONS": self.java_options} if self.java_options else {})
        log = self.directory / "broker.log"
        with log.open("a") as output:
            self.process = subprocess.Popen([SCRIPT, self.directory, str(self.port), *self.settings], env=environment,
                                            stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                                            start_new_session=self.has_own_session)
        until(lambda: self.process.poll() is not None or accepts(self.port), 600)
        if self.process.poll() is not None:
            raise RuntimeError("the broker did not start:\n" + log.read_text()[-2000:])

    def last_segment(self, topic, partition):
        """The file that the partition's next message goes to, or None."""
        return max((self.directory / f"data/{topic}-{partition}").glob("*.log"), default=None)

    def crash(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.crash()
        shutil.rmtree(self.directory, ignore_errors=True)
