"""Apache Kafka, one KRaft node or three, on loopback. It needs Java 17, and Maven at first."""

import fcntl
import hashlib
import os
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from kafka.protocol.admin.client_quotas import AlterClientQuotasRequest
from msgspec import json

from streamboost.stream.kafka.cluster import Cluster
from tests.servers.process import HOST, Process, free_port, program, wait_until

_POM = Path(__file__).with_name("pom.xml")
_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"
# The quick compiler alone: the broker is short-lived, and shares its cores with the tests.
JVM = ("-Xms128m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")


@contextmanager
def cache_folder():
    """Where downloads are kept, locked against other processes."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamboost-tests"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


def maven(goal, *options):
    _call([program("mvn", "A Java server"), "-q", "-B", "-f", _POM, f"{_PLUGIN}:{goal}", *options])


def class_path():
    """Resolve the broker's jars once; later calls, from any process, read the answer."""
    with cache_folder() as folder:
        cached = folder / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}.classpath"
        jars = cached.read_text().split(os.pathsep) if cached.exists() else []
        if not jars or not all(map(os.path.isfile, jars)):
            maven("build-classpath", f"-Dmdep.outputFile={cached}")
        return cached.read_text()


def _call(command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")


class _Clients:
    """What tests do with the cluster at `address`."""

    replicas = 1

    def topic(self, partitions=1, name=None, configs=None):
        """Create a topic, under a name that no other test uses unless one is given."""
        name = name or f"t-{uuid.uuid4().hex[:12]}"
        self.cluster.ensure_topic(name, partitions, configs, self.replicas)
        return name

    def delete(self, topic):
        self.cluster.administer(
            "delete a topic", lambda admin: admin.delete_topics([topic], raise_errors=False)
        )
        wait_until(lambda: self.cluster.describe(topic) is None, "the deletion")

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

    def consumer(self, topic, **settings):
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
                "auto.offset.reset": "earliest",
                **settings,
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


class Node:
    """One broker and controller, which keeps its data in `folder`."""

    def __init__(self, folder, number, voters, ports, properties, format_options=()):
        java, self.folder = program("java", "Apache Kafka"), Path(folder)
        classes = f"{class_path()}{os.pathsep}{self.folder / 'classes'}"
        self._java = [java, *JVM, "-cp", classes]
        self.folder.mkdir(parents=True, exist_ok=True)
        self._config = self.folder / "server.properties"
        self.number, self.process, self.java_options = number, None, []
        self.address = f"{HOST}:{ports['PLAINTEXT']}"
        public = ",".join(f"{protocol}://{HOST}:{port}" for protocol, port in ports.items())
        settings = {
            "node.id": number,
            "process.roles": "broker,controller",
            "listeners": f"{public},CONTROLLER://{voters[number]}",
            "advertised.listeners": public,
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(f"{n}@{at}" for n, at in voters.items()),
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{protocol}:{protocol}" for protocol in ports)]
            ),
            "log.dirs": self.folder / "data",
            "offsets.topic.num.partitions": 1,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "log.retention.ms": -1,  # tests stamp records with old times
            **properties,
        }
        self._config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        tool = ["kafka.tools.StorageTool", "format", "-t", "streamboostTestBroker0", "-c"]
        _call([*self._java, *tool, self._config, *format_options])

    def start(self):
        command = [*self._java, *self.java_options, "kafka.Kafka", self._config]
        self.process = process = Process(command, self.folder / "kafka.log")
        try:
            process.wait_until(lambda: "Kafka Server started" in process.log, "Kafka", 180)
        except BaseException:
            process.kill()
            raise

    def restart(self):
        """Shut down in order, as a rolling upgrade does, and start on the same ports and data."""
        self.process.stop()
        self.start()


class Kafka(Node, _Clients):
    """A cluster of one node. As a context manager it starts and stops.

    `address` takes plain connections. `listeners` maps more protocols to ports, `properties` adds
    broker settings, and `format_options` go to the storage tool. `policy` names a Java class beside
    this file, which rules on new topics.
    """

    def __init__(self, folder, listeners=None, properties=None, format_options=(), policy=None):
        settings = {
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            **(properties or {}),
        }
        if policy:
            compiler = [program("javac", "A topic policy"), "-proc:none", "-cp", class_path()]
            _call([*compiler, "-d", Path(folder) / "classes", _POM.with_name(f"{policy}.java")])
            settings["create.topic.policy.class.name"] = policy
        ports = {"PLAINTEXT": free_port(), **(listeners or {})}
        super().__init__(folder, 1, {1: f"{HOST}:{free_port()}"}, ports, settings, format_options)
        self.cluster = Cluster(self.address)

    def set_fetch_quota(self, bytes_a_second):
        """For each client id. None lifts it."""
        entry = AlterClientQuotasRequest.EntryData
        everyone = entry.EntityData(entity_type="client-id", entity_name=None)
        change = entry.OpData(
            key="consumer_byte_rate", value=bytes_a_second or 0.0, remove=not bytes_a_second
        )
        request = AlterClientQuotasRequest(entries=[entry(entity=[everyone], ops=[change])])
        # Neither client's admin has a method for it.
        reply = self.cluster.administer(
            "set a quota",
            lambda admin: admin._manager.run(admin._send_request_to_controller, request),
        )
        assert not reply.entries[0].error_code, reply

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.process.kill()


class ThreeBrokers(_Clients):
    """A cluster with the defaults of Kafka. As a context manager it starts and stops."""

    replicas = 3

    def __init__(self, folder):
        voters = {number: f"{HOST}:{free_port()}" for number in (1, 2, 3)}
        self.nodes = {
            n: Node(Path(folder) / f"node-{n}", n, voters, {"PLAINTEXT": free_port()}, {})
            for n in voters
        }
        self.address = ",".join(node.address for node in self.nodes.values())
        self.cluster = Cluster(self.address)

    def __enter__(self):
        try:
            with ThreadPoolExecutor(len(self.nodes)) as pool:  # none is up before a second is
                list(pool.map(Node.start, self.nodes.values()))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in self.nodes.values():
            if node.process:
                node.process.kill()

    def partitions(self, *topics):
        """The leader, replicas and so on of each partition, by default of every topic."""
        described = self.cluster.administer(
            "describe topics", lambda admin: admin.describe_topics(list(topics) or None)
        )
        return [partition for topic in described for partition in topic["partitions"]]

    def in_sync(self):
        return all(len(p["isr_nodes"]) == len(p["replica_nodes"]) for p in self.partitions())
