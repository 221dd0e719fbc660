"""deploy/ passes its tools' checks, and agrees with the product. Its commands are parsed, never run."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from stream_linreg.cli import build_app
from stream_linreg.runtime import health
from stream_linreg.settings.fields import settings_of
from stream_linreg.settings.http import TOKEN_VARIABLE, HttpSettings, split_address
from stream_linreg.settings.kafka import KafkaSettings
from stream_linreg.settings.loader import GROUPS, gather
from stream_linreg.settings.run import RunSettings
from tests.support.cli import cli, events
from tests.support.serving import server

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
ALERTS = DEPLOY / "prometheus" / "alerts.yml"
UNIT = (DEPLOY / "systemd" / "stream-linreg.service").read_text()
REPLICA_UNIT = (DEPLOY / "systemd" / "stream-linreg-replica@.service").read_text()
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
MANIFESTS = sorted((DEPLOY / "kubernetes").glob("*.yaml"))


def check(tool, *arguments, input=None, env=None):
    path = shutil.which(tool, path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if path is None:
        pytest.skip(f"{tool} is not installed")
    done = subprocess.run(
        [path, *arguments], input=input, env=os.environ | (env or {}), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def parsed(name, *arguments):
    command = build_app((name,)).commands[name]
    return command.make_context(name, list(arguments)).params


def accepted(arguments, environment=()):
    """The settings of a `run` or `serve` command line, by the product's own parser and checks."""
    assert arguments[0] in ("run", "serve")
    values = parsed(*arguments)
    flags = {
        key[4:]: list(value) if isinstance(value, tuple) else value
        for key, value in values.items()
        if key[:4] == "set_" and value not in (None, ())
    }
    groups = [group for group in GROUPS if group.__name__ != "FitSettings"]
    settings = {key: setting for group in groups for key, setting in settings_of(group).items()}
    given = gather(settings, values["config"], dict.fromkeys(environment, "text"), flags)
    return {group: given.load(group) for group in groups}


def test_compose_commands():
    learner = SERVICES["learner"]
    settings = accepted(shlex.split(learner["command"]), learner["environment"])
    port = split_address(settings[HttpSettings].http)[1]
    job, _ = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"learner:{port}"]}]
    assert learner["ports"] == [f"127.0.0.1:{port}:{port}"]
    assert TOKEN_VARIABLE in learner["environment"]
    assert settings[RunSettings].state.startswith(learner["volumes"][0].split(":")[1])

    generate, kcat = map(shlex.split, SERVICES["generator"]["command"][0].split("|"))
    assert parsed(*generate[1:])["drift"]
    assert (kcat[-1],) == settings[KafkaSettings].topic
    assert f"--topic {kcat[-1]} " in SERVICES["topics"]["command"]


def test_compose_replicas_read_the_learners_folder():
    learner, replica = SERVICES["learner"], SERVICES["replica"]
    settings = accepted(shlex.split(replica["command"]), replica["environment"])
    assert settings[RunSettings].state == accepted(shlex.split(learner["command"]))[RunSettings].state
    assert replica["volumes"] == [f"{learner['volumes'][0]}:ro"]
    assert TOKEN_VARIABLE in replica["environment"]
    _, job = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())["scrape_configs"]
    port = split_address(settings[HttpSettings].http)[1]
    assert job["dns_sd_configs"] == [{"names": ["replica"], "type": "A", "port": port}]


def test_the_dockerfile():
    check("hadolint", DEPLOY / "Dockerfile")


def test_the_entry_point():
    check("shellcheck", DEPLOY / "entrypoint.sh")


def test_compose_file():
    plugin = (
        shutil.which("docker")
        and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    )
    tool = ("docker", "compose") if plugin else ("docker-compose",)
    done = check(*tool, "-f", DEPLOY / "compose.yaml", "config", env={TOKEN_VARIABLE: "text"})
    assert yaml.safe_load(done.stdout)["services"].keys() == SERVICES.keys()


def test_the_image_gets_what_it_copies_and_does_not_run_as_root():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    copied = {
        path for line in re.findall(r"^COPY (?!--from)(.*) \S+$", dockerfile, re.M) for path in line.split()
    }
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / path).exists() for path in copied)
    stages = dict(re.findall(r"^FROM \S+ AS (\w+)\n(.*?)(?=^FROM|\Z)", dockerfile, re.M | re.S))
    for service in ("learner", "replica", "generator"):
        assert "USER 10001:10001" in stages[SERVICES[service]["build"]["target"]]


def test_the_build_reaches_the_kafka_kernels():
    pieces = runpy.run_path(str(DEPLOY / "compile_kernels.py"))["read_a_kafka_batch"]()
    assert [piece.size for piece in pieces] == [1]


@pytest.mark.soak
def test_kernels_compiled_at_build_serve_a_container(tmp_path):
    def start(cache, *command, input=None):
        env = {"BUILT_KERNELS": str(tmp_path / "built"), "NUMBA_CACHE_DIR": str(tmp_path / cache)}
        return check("sh", DEPLOY / "entrypoint.sh", sys.executable, *command, input=input, env=env)

    start("built", DEPLOY / "compile_kernels.py")
    lines = start("first", "-m", "stream_linreg", "generate", "-n", "30000", "--drift").stdout
    run = ("run", "--http", "127.0.0.1:0", "--baseline", "river", "--state", tmp_path / "state")
    assert "Compiling" not in start("second", "-m", "stream_linreg", *run, input=lines).stderr


@pytest.mark.parametrize("unit", [UNIT, REPLICA_UNIT], ids=["learner", "replica"])
def test_systemd_command(unit):
    line = re.search(r"^ExecStart=(.*)", unit.replace("\\\n", ""), re.M)[1].replace("%S", "/var/lib")
    line = line.replace("/etc/stream-linreg/config.toml", shlex.quote(str(ROOT / "configs" / "kafka.toml")))
    settings = accepted(shlex.split(line.replace("%i", "8081"))[1:])
    assert settings[RunSettings].state == "/var/lib/stream-linreg/model"
    assert split_address(settings[HttpSettings].http)[0] == "127.0.0.1"


@pytest.mark.parametrize("path", sorted((DEPLOY / "systemd").iterdir()), ids=lambda path: path.stem)
def test_systemd_unit(path, tmp_path):
    unit = tmp_path / path.name.replace("@", "@8081")
    unit.write_text(
        path.read_text().replace("/opt/stream-linreg/bin/stream-linreg", sys.executable)
    )  # it must exist
    assert unit.name not in check("systemd-analyze", "verify", unit).stderr


@pytest.mark.parametrize("path", MANIFESTS, ids=lambda path: path.stem)
def test_kubernetes_commands(path):
    service, *_, workload = yaml.safe_load_all(path.read_text())
    spec = workload["spec"]
    [container] = spec["template"]["spec"]["containers"]
    settings = accepted([one.replace("$(POD_NAME)", "pod-0") for one in container["args"]])
    http, state = settings[HttpSettings], settings[RunSettings].state
    mounts = {mount["name"]: Path(mount["mountPath"]) for mount in container["volumeMounts"]}
    assert service["spec"]["selector"] == spec["template"]["metadata"]["labels"]
    assert container["ports"] == [{"name": "http", "containerPort": split_address(http.http)[1]}]
    assert Path(http.http_token_file).parent == mounts["token"]
    probes = [container[f"{kind}Probe"]["httpGet"]["path"] for kind in ("startup", "liveness", "readiness")]
    assert probes == ["/healthz", "/healthz", "/readyz"]
    if workload["kind"] == "Deployment":
        assert f"--group={settings[KafkaSettings].group}\n" in path.with_name("workers.yaml").read_text()
    elif spec["replicas"] == 1:
        assert Path(state).parent == mounts[spec["volumeClaimTemplates"][0]["metadata"]["name"]]
    else:
        assert (state, settings[KafkaSettings].worker) == (None, "pod-0")
        assert container["env"][0]["valueFrom"] == {"fieldRef": {"fieldPath": "metadata.name"}}


def test_kubernetes_schemas():
    assert check("kubernetes-validate", "--strict", *MANIFESTS).stdout.count("passed for resource") == 7


def test_prometheus_files():
    check("promtool", "check", "config", "--syntax-only", DEPLOY / "prometheus" / "prometheus.yml")
    check("promtool", "check", "rules", ALERTS)
    check("promtool", "test", "rules", Path(__file__).with_name("alerts_test.yml"))


def test_alerts_and_docs_name_real_metrics(tmp_path):
    cli("run", "--state", tmp_path, input=events(100))
    with server() as served, server("--state", tmp_path, command="serve") as replica:
        metrics, of_replica = served.get("/metrics").text, replica.get("/metrics").text
    real = set(re.findall(r"^# TYPE (stream_linreg_\w+)", metrics + of_replica, re.M))
    manual = (ROOT / "docs" / "operating.md").read_text()
    [group] = yaml.safe_load(ALERTS.read_text())["groups"]
    for rule in group["rules"]:
        assert set(re.findall(r"stream_linreg_\w+", rule["expr"])) <= real
        assert f"`{rule['alert']}`" in manual
    [unready] = re.findall(r'status=~"(.*?)"', ALERTS.read_text())
    assert set(unready.split("|")) == {one.status for one in health.ALL if not one.ready}
    watched = {
        name for names in re.findall(r'status=~?"(.*?)"', ALERTS.read_text()) for name in names.split("|")
    }
    assert watched == {one.status for one in health.ALL if not one.well}
    documented = (ROOT / "docs" / "http.md").read_text()
    assert [name for name in real if f"`{name.removeprefix('stream_linreg_')}`" not in documented] == []
    check("promtool", "check", "metrics", input=metrics)
