"""A real Apache Kafka on this machine: in Docker where that runs, else from its own jars, fetched by Maven.

`python -m tests.support.broker --port 9092` runs one in the foreground.
"""

import argparse
import hashlib
import inspect
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec
from filelock import FileLock

from tests.support.topics import wait_for

POM = Path(__file__).with_name("kafka-pom.xml")
IMAGE_JARS = "/usr/share/java/kafka"
CLUSTER_ID = "c3RyZWFtLWxpbnJlZy10ZQ"
USER, PASSWORD, KEY_PASSWORD = "learner", "correct-horse-battery", "staple-of-the-key"

PROPERTIES = """\
process.roles=broker,controller
node.id=1
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL:SASL_SSL,MUTUAL:SSL,OAUTH:SASL_SSL
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
transaction.abort.timed.out.transaction.cleanup.interval.ms=250
log.cleaner.backoff.ms=200
log.cleaner.dedupe.buffer.size=8388608
log.retention.ms=-1
broker.heartbeat.interval.ms=250
broker.session.timeout.ms=3000
"""

SECURE_PROPERTIES = f"""\
ssl.keystore.type=PEM
ssl.keystore.location={{folder}}/broker.pem
ssl.truststore.type=PEM
ssl.truststore.location={{folder}}/ca.crt
listener.name.mutual.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";
listener.name.sasl.scram-sha-256.sasl.jaas.config=\
org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl.scram-sha-512.sasl.jaas.config=\
org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.oauth.sasl.enabled.mechanisms=OAUTHBEARER
listener.name.oauth.oauthbearer.connections.max.reauth.ms=600000
listener.name.oauth.oauthbearer.sasl.jaas.config=\
org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \
unsecuredLoginStringClaim_sub="broker";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS
"""


class UnavailableError(Exception):
    """This machine has no way to run a broker."""


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def docker_runs():
    import docker

    with suppress(docker.errors.DockerException, OSError):
        return docker.from_env(timeout=5).ping()
    return False


def maven(*arguments):
    done = subprocess.run(["mvn", "-q", "-B", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise UnavailableError(f"Maven could not fetch the jars:\n{done.stdout[-1000:]}")


def fetched(name, fetch):
    """A folder of the cache, which `fetch` fills once."""
    if not (shutil.which("java") and shutil.which("mvn")):
        raise UnavailableError("this needs Java 17 and Maven; a Kafka broker alone can do with Docker")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stream-linreg"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / f"{name}.lock"):
        if not (cache / name).exists():
            fetch(partial := cache / f"{name}.partial")
            partial.rename(cache / name)
    return cache / name


def fetch_jars(pom=POM):
    goal = ["-f", pom, "dependency:copy-dependencies", "-DincludeScope=runtime"]
    name = f"{pom.stem.removesuffix('-pom')}-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    return fetched(name, lambda folder: maven(*goal, f"-DoutputDirectory={folder}"))


def make_certificates(folder):
    """An authority, and from it the broker's certificate and a client's, whose key is encrypted."""

    def issue(name, *options):
        new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", f"{name}.key"]
        command = [
            "openssl",
            "req",
            "-x509",
            *new_key,
            "-subj",
            f"/CN={name}",
            "-out",
            f"{name}.crt",
            *options,
        ]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=critical,CA:FALSE"]
    issue("ca", "-nodes")
    issue("broker", "-nodes", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    issue("client", "-passout", f"pass:{KEY_PASSWORD}", *signed)
    (folder / "broker.pem").write_text(
        (folder / "broker.key").read_text() + (folder / "broker.crt").read_text()
    )


class Broker:
    """One node on 127.0.0.1. With `secure` it also takes SASL and OAuth over TLS, and mutual TLS."""

    def __init__(self, port=None, secure=False):
        self._jars = None if docker_runs() else fetch_jars()
        self._secure = secure
        self._process = self._container = None
        spare, self._controller_port, sasl, mutual, oauth = free_ports(5)
        guarded = {"SASL": sasl, "MUTUAL": mutual, "OAUTH": oauth} if secure else {}
        self._ports = {"PLAINTEXT": port or spare, **guarded}
        self.oauth_address = f"127.0.0.1:{oauth}"  # takes unsigned tokens
        self.address = f"127.0.0.1:{port or spare}"
        self.sasl_address, self.mutual_address = f"127.0.0.1:{sasl}", f"127.0.0.1:{mutual}"

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="stream-linreg-kafka-"))
        try:
            if self._secure:
                make_certificates(self.folder)
            (self.folder / "server.properties").write_text(self._properties())
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(kill=True)
        shutil.rmtree(self.folder)

    def start(self):
        if self._process or self._container:
            return
        for port in self._ports.values():
            socket.create_server(("127.0.0.1", port)).close()  # fails at once if the port is taken
        if self._jars:
            self._process = subprocess.Popen(["sh", "-c", self._script(self._jars)])
        else:
            self._start_container()
        self._wait_until_ready()

    def stop(self, kill=False):
        if self._process:
            self._process.send_signal(signal.SIGKILL if kill else signal.SIGTERM)
            self._process.wait()
        if self._container:
            self._container.get_wrapped_container().stop(timeout=0 if kill else 60)
            self._container.stop()
        self._process = self._container = None

    def restart(self):
        self.stop()
        self.start()

    def create_topic(self, name, partitions=1, config=None):
        """Returns once every partition has a leader that answers."""
        self.admin.create_topics([NewTopic(name, partitions, config=config or {})])[name].result()
        wait_for(lambda: self._is_led(name, partitions))
        return name

    def _is_led(self, name, partitions):
        # Metadata first: asking for the offsets of a topic not yet there can keep failing.
        topic = self.admin.list_topics(timeout=10).topics.get(name)
        if topic is None or sum(one.leader >= 0 for one in topic.partitions.values()) < partitions:
            return False
        asked = {TopicPartition(name, number): OffsetSpec.latest() for number in range(partitions)}
        return not any(answer.exception() for answer in self.admin.list_offsets(asked).values())

    def _properties(self):
        def listeners(host):
            return ",".join(f"{name}://{host}:{port}" for name, port in self._ports.items())

        controller = f"127.0.0.1:{self._controller_port}"
        bound = "127.0.0.1" if self._jars else "0.0.0.0"  # a container's ports are published on loopback only
        return (
            PROPERTIES
            + (SECURE_PROPERTIES.format(folder=self.folder) if self._secure else "")
            + f"listeners={listeners(bound)},CONTROLLER://{controller}\n"
            + f"advertised.listeners={listeners('127.0.0.1')}\n"
            + f"controller.quorum.voters=1@{controller}\n"
            + f"log.dirs={self.folder}/data\n"
        )

    def _script(self, jars):
        java = ["java", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{jars}/*"]
        users = [f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)]
        storage = [
            "kafka.tools.StorageTool",
            "format",
            "-t",
            CLUSTER_ID,
            "-c",
            "server.properties",
        ]
        return (
            f"cd {shlex.quote(str(self.folder))} && exec >>broker.log 2>&1 && "
            f"(test -d data || {shlex.join(java + storage + (users if self._secure else []))}) && "
            f"exec {shlex.join(java)} kafka.Kafka server.properties"
        )

    def _start_container(self):
        """testcontainers' own image, under our script: its KafkaContainer moves ports at each restart."""
        from testcontainers.community.kafka import KafkaContainer
        from testcontainers.core.container import DockerContainer

        image = inspect.signature(KafkaContainer).parameters["image"].default
        container = DockerContainer(image).with_command(["-c", self._script(IMAGE_JARS)])
        container.with_kwargs(entrypoint="sh", user=f"{os.getuid()}:{os.getgid()}")
        container.with_volume_mapping(str(self.folder), str(self.folder), "rw")
        # `with_bind_ports` takes no address, and would publish on every interface.
        container.ports = {f"{port}/tcp": ("127.0.0.1", port) for port in self._ports.values()}
        self._container = container.start()

    def _wait_until_ready(self):
        self.admin = AdminClient(
            {"bootstrap.servers": self.address, "log_level": 0, "reconnect.backoff.max.ms": 200}
        )
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline and not (self._process and self._process.poll() is not None):
            with suppress(KafkaException):
                if self.admin.list_topics(timeout=1).brokers:
                    return
        raise RuntimeError(f"the broker did not start:\n{(self.folder / 'broker.log').read_text()[-3000:]}")


def main():
    parser = argparse.ArgumentParser(description="Run a throwaway Kafka broker on 127.0.0.1 until Ctrl-C.")
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--topics", default="events,labels,predictions,rejects", help="topics to create")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), Broker(arguments.port) as broker:
            topics = arguments.topics.split(",")
            for topic in topics:
                broker.create_topic(topic)
            print(f"Kafka is ready on {broker.address}, with the topics {', '.join(topics)}.", flush=True)
            print("Ctrl-C stops it and deletes its data.", flush=True)
            signal.pause()
    except (UnavailableError, OSError) as error:
        sys.exit(f"cannot start Kafka: {error}")


if __name__ == "__main__":
    main()
