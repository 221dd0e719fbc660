"""A real PostgreSQL and a real Debezium on this machine, which send a table's changes to a topic."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.broker import UnavailableError, fetch_jars, free_ports
from tests.support.topics import wait_for

POM = Path(__file__).with_name("debezium-pom.xml")


@contextmanager
def _running(command, log, **options):
    with log.open("wb") as out, subprocess.Popen(command, stdout=out, stderr=out, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(2)  # which PostgreSQL takes for a fast shutdown


@contextmanager
def postgres():
    """Gives its port, and a function that runs SQL."""
    folders = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    if not (initdb := shutil.which("initdb", path=os.pathsep.join(folders))):
        raise UnavailableError("this needs PostgreSQL's server programs, such as initdb, on PATH")
    programs, [port] = Path(initdb).resolve().parent, free_ports(1)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stream-linreg-postgres-")))
        owner = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
        if owner:
            shutil.chown(folder, "nobody")
        subprocess.run(
            [initdb, "-U", "app", "-A", "trust", "data"], cwd=folder, check=True, capture_output=True, **owner
        )
        settings = ["-h", "127.0.0.1", "-p", str(port), "-k", "", "-c", "wal_level=logical"]
        stack.enter_context(
            _running([programs / "postgres", "-D", "data", *settings], folder / "log", cwd=folder, **owner)
        )
        psql = [programs / "psql", "-h", "127.0.0.1", "-p", str(port), "-U", "app", "-At", "postgres", "-c"]
        wait_for(lambda: not subprocess.run([*psql, "select"], capture_output=True).returncode)
        yield (
            port,
            lambda sql: subprocess.run(
                [*psql, sql], check=True, capture_output=True, text=True
            ).stdout.strip(),
        )


@contextmanager
def debezium(broker, database_port, converters):
    """A connector for each name in `converters`, which is its topics' prefix; the value is its converter."""
    jars, [port] = fetch_jars(POM), free_ports(1)
    with tempfile.TemporaryDirectory(prefix="stream-linreg-connect-") as name:
        folder, json = Path(name), "org.apache.kafka.connect.json.JsonConverter"
        files = {
            "worker": {
                "bootstrap.servers": broker.address,
                "listeners": f"http://127.0.0.1:{port}",
                "key.converter": json,
                "value.converter": json,
                "offset.storage.file.filename": folder / "offsets",
                "plugin.discovery": "service_load",
            }
        }
        for prefix, converter in converters.items():
            files[prefix] = {
                "name": prefix,
                "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
                "plugin.name": "pgoutput",
                "database.hostname": "127.0.0.1",
                "database.port": database_port,
                "database.user": "app",
                "database.dbname": "postgres",
                "topic.prefix": prefix,
                "slot.name": prefix,
                "publication.name": prefix,
            } | {
                f"{part}.converter{key}": value
                for part in ("key", "value")
                for key, value in converter.items()
            }
        for file, settings in files.items():
            (folder / file).write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        java = ["java", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{jars}/*"]
        with _running(
            [*java, "org.apache.kafka.connect.cli.ConnectStandalone", *files], folder / "log", cwd=folder
        ):
            try:
                yield
            except AssertionError as error:
                error.add_note((folder / "log").read_text()[-5000:])
                raise
