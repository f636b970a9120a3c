"""Apache Kafka as one KRaft node on loopback. It needs Java 17, and Maven the first time."""

import fcntl
import hashlib
import os
import subprocess
import uuid
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from msgspec import json

from streamboost.stream.kafka.cluster import Cluster
from tests.servers.process import HOST, Process, free_port, program

_POM = Path(__file__).with_name("pom.xml")
_RESOLVE = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"
# The quick compiler alone: the broker is short-lived, and shares its cores with the tests.
_JVM = ("-Xms128m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")


def class_path():
    """Resolve the broker's jars once; later calls, from any process, read the answer."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamboost-tests"
    folder.mkdir(parents=True, exist_ok=True)
    cached = folder / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}.classpath"
    with (folder / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        jars = cached.read_text().split(os.pathsep) if cached.exists() else []
        if not jars or not all(map(os.path.isfile, jars)):
            maven = program("mvn", "Apache Kafka")
            _call([maven, "-q", "-B", "-f", _POM, _RESOLVE, f"-Dmdep.outputFile={cached}"])
        return cached.read_text()


def _call(command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")


class Kafka:
    """A broker that keeps its data in `folder`. As a context manager it starts and stops.

    `address` takes plain connections. `listeners` maps more protocols to ports, `properties` adds
    broker settings, and `format_options` go to the storage tool.
    """

    def __init__(self, folder, listeners=None, properties=None, format_options=()):
        self._java = [program("java", "Apache Kafka"), *_JVM, "-cp", class_path()]
        self._folder = Path(folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._config = self._folder / "server.properties"
        self._process = None
        ports = {"PLAINTEXT": free_port(), **(listeners or {})}
        self.address = f"{HOST}:{ports['PLAINTEXT']}"
        self.cluster = Cluster(self.address)
        public = ",".join(f"{protocol}://{HOST}:{port}" for protocol, port in ports.items())
        controller = f"{HOST}:{free_port()}"
        settings = {
            "node.id": 1,
            "process.roles": "broker,controller",
            "listeners": f"{public},CONTROLLER://{controller}",
            "advertised.listeners": public,
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{protocol}:{protocol}" for protocol in ports)]
            ),
            "log.dirs": self._folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "log.retention.ms": -1,  # tests stamp records with old times
            **(properties or {}),
        }
        self._config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        tool = ["kafka.tools.StorageTool", "format", "-t", "streamboostTestBroker0", "-c"]
        _call([*self._java, *tool, self._config, *format_options])

    def start(self):
        command = [*self._java, "kafka.Kafka", self._config]
        self._process = process = Process(command, self._folder / "kafka.log")
        try:
            process.wait_until(lambda: "Kafka Server started" in process.log, "Kafka", 180)
        except BaseException:
            process.kill()
            raise

    def restart(self):
        """Shut down in order, as a rolling upgrade does, and start on the same ports and data."""
        self._process.stop()
        self.start()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._process.kill()

    def topic(self, partitions=1, name=None):
        """Create a topic, under a name that no other test uses unless one is given."""
        name = name or f"t-{uuid.uuid4().hex[:12]}"
        self.cluster.ensure_topic(name, partitions)
        return name

    def producer(self, **settings):
        """A librdkafka producer: a client that shares no code with the worker's."""
        basics = {"enable.idempotence": True, "enable.metrics.push": False, "log_level": 2}
        return Producer({"bootstrap.servers": self.address, **basics, **settings})

    def send(self, topic, values, partition=0, **settings):
        """Write each value to one partition: bytes and None as they are, the rest as JSON."""
        producer = self.producer(**settings)
        failures = []
        for value in values:
            raw = value if value is None or isinstance(value, bytes) else json.encode(value)
            if len(producer) >= 50_000:
                producer.flush(120)
            producer.produce(
                topic, raw, partition=partition, on_delivery=lambda e, _: e and failures.append(e)
            )
        if producer.flush(120) or failures:
            raise RuntimeError(f"records did not reach {topic}: {failures[:1]}")

    def consumer(self, topic):
        """A librdkafka consumer at the start of every partition. It reports each one's end."""
        consumer = Consumer(
            {
                "bootstrap.servers": self.address,
                "group.id": "reader",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "enable.metrics.push": False,
                "fetch.wait.max.ms": 50,
                "fetch.queue.backoff.ms": 10,
            }
        )
        count = self.cluster.describe(topic).partitions
        consumer.assign([TopicPartition(topic, number, 0) for number in range(count)])
        return consumer

    def read(self, topic):
        """Every committed record in the topic now, as librdkafka's messages."""
        consumer = self.consumer(topic)
        unfinished = {part.partition for part in consumer.assignment()}
        messages = []
        while unfinished:
            for message in consumer.consume(5000, 0.1):
                if message.error() is None:
                    messages.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
        consumer.close()
        return messages
