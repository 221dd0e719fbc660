"""Files as companies and people have them, through the commands."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from tests.support.cli import cli, finish, newest_checkpoint, wait_until
from tests.support.serializers import record

INPUTS = Path(__file__).with_name("inputs")
TRIPS = {"km": 3, "stops": 2}


@pytest.mark.parametrize(
    ("name", "flags", "rows", "slopes"),
    [
        ("footer-unlabelled.csv", [], 12, {"km": 3}),
        ("footer-gesamt.csv", [], 12, {"km": 3}),
        ("currency-code.csv", [], 40, {"cost": 3, "stops": 2}),
        ("k-suffix.csv", [], 20, {"volume": 0.003, "stops": 2}),
        ("accounting-dash.csv", [], 20, {"units": 3, "discount": -1}),
        ("flagged-values.txt", ["--ignore", "year"], 12, {"rain": 1, "sun": 0.1}),
        ("connect-decimal.jsonl", [], 40, TRIPS),
        ("array-per-line.jsonl", ["--format", "jsonl"], 20, TRIPS),
        ("batch-in-object.jsonl", ["--unwrap", "readings"], 20, TRIPS),
        ("kcat-dump.jsonl", ["--unwrap", "payload"], 10, TRIPS),
        ("json-in-string.jsonl", [], 10, TRIPS),
    ],
)
def test_the_right_slopes(name, flags, rows, slopes):
    report = cli("fit", INPUTS / name, "--model", "ols", "--json", *flags).report
    assert (report["rows"], report["coef"]) == (rows, pytest.approx(slopes))


def test_avros_unions_in_json():
    lines = [
        line for line in (INPUTS / "avro-union.jsonl").read_text().splitlines(True) if "null" not in line
    ]
    assert cli("fit", "--model", "ols", "--json", input="".join(lines)).report["coef"] == pytest.approx(TRIPS)


@pytest.mark.parametrize(
    ("name", "path"), [("batch-in-object.jsonl", "readings"), ("kcat-dump.jsonl", "payload")]
)
def test_the_error_suggests_the_path(name, path):
    assert f"--unwrap {path}." in cli("run", INPUTS / name, status=1).stderr


def table(count):
    a, b, noise = np.random.default_rng(0).normal(size=(3, count))
    return pa.table({"a": a, "b": b, "y": 3 * a - 2 * b + noise / 10})


def packed(form, rows):
    out = io.BytesIO()
    if form == "avro":
        fastavro.writer(out, record("E", a="double", b="double", y="double"), rows.to_pylist(), "snappy")
    elif form == "jsonl.zst":
        out.write(zstandard.compress("\n".join(map(json.dumps, rows.to_pylist())).encode()))
    elif form == "parquet":
        pq.write_table(rows, out, row_group_size=25_000)
    else:
        rows = (
            rows.append_column("shop", pa.array(["n"] * len(rows)).dictionary_encode())
            if form == "arrows"
            else rows
        )
        with (pa.ipc.new_file if form == "arrow" else pa.ipc.new_stream)(out, rows.schema) as writer:
            writer.write_table(rows, 25_000)
    return out.getvalue()


def test_a_folder_of_every_format_is_learned_once_through_kills(spawn):
    rows, each, forms = table(400_000), 100_000, ("parquet", "avro", "arrow", "jsonl.zst")
    Path("data").mkdir()
    for number, form in enumerate(forms):
        Path(f"data/{number}.{form}").write_bytes(packed(form, rows.slice(number * each, each)))
    whole = cli("run", "data", "--state", "whole").report

    # A reader that takes predictions slowly holds the run back, so that each kill falls within its file.
    command, saved = (
        ("run", "data", "--state", "state", "--checkpoint-every", 0.001, "--predictions", "-"),
        [],
    )
    for number in range(len(forms)):
        process = spawn(*command)
        while (((summary := newest_checkpoint("state")) and summary.events) or 0) <= number * each:
            assert process.stdout.read(1 << 18)
        process.kill()
        process.wait()
        saved.append(newest_checkpoint("state").events)
    assert all(number * each < events < (number + 1) * each for number, events in enumerate(saved)), saved
    report = cli(*command[:-2]).report
    assert (report["learned"], report["models"]) == (400_000, whole["models"])

    assert cli("fit", "data", "--json").report["coef"] == pytest.approx({"a": 3, "b": -2}, abs=0.01)
    Path("new.parquet").write_bytes(packed("parquet", pa.table({"a": [1.0], "b": [-1.0]})))
    assert cli("predict", "new.parquet", "--state", "state").report["y_pred"] == pytest.approx(5, abs=0.05)


@pytest.mark.parametrize("form", ["avro", "arrows"])
def test_a_pipe_that_outlives_a_killed_run_goes_on_without_its_header(spawn, form):
    content, (reader, writer) = packed(form, table(100_000)), os.pipe()
    whole = cli("run", input=content).report
    command = ("run", "--state", "state", "--checkpoint-every", 0.01)
    with open(writer, "wb") as pipe:
        process = spawn(*command, stdin=reader)
        pipe.write(content[: len(content) // 2])
        pipe.flush()
        wait_until(lambda: newest_checkpoint("state"), process)
        process.kill()
        process.wait()
        process = spawn(*command, stdin=reader)
        os.close(reader)
        pipe.write(content[len(content) // 2 :])
    report = finish(process, None).report
    assert (report["learned"], report["models"]) == (100_000, whole["models"])


def test_without_pyarrow_the_error_gives_the_command():
    Path("a.parquet").write_bytes(packed("parquet", table(5)))
    code = "import sys; sys.modules['pyarrow'] = None; from stream_linreg.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "run", "a.parquet"], capture_output=True, text=True)
    assert done.returncode == 1 and "pip install pyarrow" in done.stderr


def test_text_loads_no_library_of_another_format():
    lines = cli("run", INPUTS / "k-suffix.csv", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "numpy" in loaded and loaded.isdisjoint({"pyarrow", "fastavro", "google.protobuf", "zstandard"})
