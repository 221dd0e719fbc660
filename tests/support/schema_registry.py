"""A real schema registry on this machine: Apicurio, in memory, from its own jars, fetched by Maven.

`python -m tests.support.schema_registry --port 8081` runs one in the foreground.
"""

import argparse
import signal
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
from contextlib import suppress
from pathlib import Path

from confluent_kafka.schema_registry import SchemaRegistryClient

from tests.support.broker import UnavailableError, fetched, free_ports, maven
from tests.support.topics import wait_for

ARTIFACT = "io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all"


def _fetch(folder):
    maven("dependency:copy", f"-Dartifact={ARTIFACT}", f"-DoutputDirectory={folder}")
    [archive] = folder.glob("*.tar.gz")
    with tarfile.open(archive) as packed:
        packed.extractall(folder, filter="data")
    archive.unlink()


class SchemaRegistry:
    def __init__(self, port=None):
        [self._jar] = fetched(f"apicurio-{ARTIFACT.split(':')[2]}", _fetch).glob("*-runner.jar")
        spare, self._own_port = free_ports(2)
        self.port = port or spare
        self.url = f"http://127.0.0.1:{self.port}/apis/ccompat/v6"

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="stream-linreg-registry-")
        log = Path(self._folder.name, "registry.log")
        java = ["java", "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        settings = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={self.port}"]
        settings += [f"-DCoreEnvironmentBean.socketProcessIdPort={self._own_port}"]
        with log.open("wb") as out:
            command = [*java, *settings, "-jar", self._jar]
            self._process = subprocess.Popen(command, cwd=log.parent, stdout=out, stderr=out)

        def answers():
            assert self._process.poll() is None, log.read_text()[-3000:]
            with suppress(OSError), urllib.request.urlopen(f"{self.url}/subjects", timeout=10):
                return True

        try:
            wait_for(answers, 120, 0.1)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._folder.cleanup()

    def flags(self, broker, topic):
        """For a run that reads the topic to its end."""
        return ["--kafka", broker.address, "--topic", topic, "--schema-registry", self.url, "--until-end"]

    def client(self):
        return SchemaRegistryClient({"url": self.url})


def main():
    parser = argparse.ArgumentParser(description="Run a throwaway schema registry on 127.0.0.1 until Ctrl-C.")
    parser.add_argument("--port", type=int, default=8081)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), SchemaRegistry(parser.parse_args().port) as registry:
            print(
                f"The registry is ready at {registry.url}. Ctrl-C stops it and deletes its schemas.",
                flush=True,
            )
            signal.pause()
    except (UnavailableError, OSError) as error:
        sys.exit(f"cannot start the registry: {error}")


if __name__ == "__main__":
    main()
