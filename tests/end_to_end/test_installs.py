"""Starts with nothing compiled. Each takes a whole compilation, so they are left to the soak run."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stream_linreg
from tests.support.cli import COMMAND, cli, events, finish, snapshot

pytestmark = pytest.mark.soak


def test_two_cold_starts_at_once(spawn, tmp_path):
    Path("in").write_text(events(3000))
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, second = map(finish, [spawn("run", "in", env=cache) for _ in range(2)])
    warm = cli("run", "in", env=cache)
    assert first.report["models"] == second.report["models"] == warm.report["models"]
    assert (first.stderr.count("Compiling"), warm.stderr.count("Compiling")) == (1, 0)


def test_a_read_only_install_with_no_writable_home(tmp_path):
    package = Path(stream_linreg.__file__).parent
    shutil.copytree(package, "install/stream_linreg", ignore=shutil.ignore_patterns("__pycache__"))
    # A mount, since permissions would not stop root.
    script = 'mount --bind install install; mount -o remount,bind,ro install; cd install; exec "$@"'
    confined = ["unshare", "--map-root-user", "--mount", "sh", "-ec", script, "sh"]
    if not shutil.which("unshare") or subprocess.run([*confined, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a read-only mount here")
    files = snapshot("install")
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "install"))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    done = finish(
        subprocess.Popen([*confined, *COMMAND, "run"], env=os.environ | nowhere, **pipes), events(100)
    )
    assert done.report["learned"] == 100
    assert "Compiling" in done.stderr
    assert snapshot("install") == files


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_demo_outside_the_checkout(source, tmp_path):
    root = Path(stream_linreg.__file__).parents[1]
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    wanted = f"git+{root.as_uri()}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", ".", root], check=True)
        [wanted] = tmp_path.glob("*.whl")
    subprocess.run(["env/bin/pip", "install", "--quiet", wanted], check=True)
    done = subprocess.run(["env/bin/stream-linreg", "demo", "--json"], capture_output=True, check=True)
    models = json.loads(done.stdout.splitlines()[-1])["models"]
    assert models["sgd"]["r2"] > 0.8 and models["river"]["scored"]
