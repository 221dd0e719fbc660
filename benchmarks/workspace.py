"""Where the benchmarks keep things: their cache, the peers' environment, and their tables in the docs."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parent
CACHE = ROOT / ".cache" / "bench"
REAL_DATA = ROOT.parent / "shared" / "data" / "streams"
PINS = HERE / "peers.txt"
US = [sys.executable, "-m", "stream_linreg"]


def say(text):
    print(text, file=sys.stderr, flush=True)


def data_sets(folder):
    """Name: path, of each CSV in the folder, gzipped or not."""
    paths = sorted([*folder.glob("*.csv"), *folder.glob("*.csv.gz")])
    return {path.name.removesuffix(".gz").removesuffix(".csv"): path for path in paths}


def _recent_python():
    if chosen := os.environ.get("PEER_PYTHON"):
        return chosen
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for name in ("python3.12", "python3.13"):
        for python in filter(None, [shutil.which(name), *sorted(pyenv.glob(f"versions/*/bin/{name}"))]):
            # A pyenv shim is on PATH even when it has nothing to run.
            if not subprocess.run([python, "-V"], capture_output=True).returncode:
                return python
    return None


def peer_python():
    """A Python with the pinned peers, installed on first use. None if there is nothing to install into."""
    folder = ROOT / ".cache" / "peers"
    python, installed = folder / "bin" / "python", folder / PINS.name
    if python.exists() and installed.exists() and installed.read_text() == PINS.read_text():
        return python
    if not (base := _recent_python()):
        say(
            "Found no Python 3.12 or 3.13; set PEER_PYTHON to one. "
            "Left out: Vowpal Wabbit, polars-online, and the benchmark's Kafka and library rows."
        )
        return None
    say(f"Installing the peers into {folder} with {base}")
    subprocess.run([base, "-m", "venv", "--clear", folder], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "-r", PINS], stdout=sys.stderr, check=True)
    shutil.copy(PINS, installed)
    return python


def markdown_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def write_between_markers(page, name, text):
    """Replace what stands between `<!-- name -->` and `<!-- /name -->`, or add it all at the page's end."""
    first, last = f"<!-- {name} -->", f"<!-- /{name} -->"
    block = f"{first}\n\n{text}\n\n{last}"
    old = page.read_text("utf-8") if page.exists() else ""
    new, found = re.subn(f"{first}.*?{last}", lambda _: block, old, flags=re.DOTALL)
    page.write_text(new if found else f"{old}\n{block}\n".lstrip(), "utf-8")
