import gzip
import json
import os
import random
from pathlib import Path

import numpy as np
import pytest

from stream_linreg.errors import InputError
from stream_linreg.files.content import Content, RawInput
from stream_linreg.settings.model import ModelSettings
from tests.support.decoding import drain, open_source

DATA = Path(__file__).parents[3] / "shared" / "data"

CLEAN = [{"@y": 1234.5, "area": 104, "city": "Orléans"}, {"@y": -2, "area": 0.25, "city": "a, b"}]
OBJECTS = [{"area": 104, "city": "Orléans", "y": 1234.5}, {"area": 0.25, "city": "a, b", "y": -2}]
ROWS = '104,Orléans,1234.5\n0.25,"a, b",-2\n'
TABLE = "area,city,y\n" + ROWS
LINES = "".join(json.dumps(event) + "\n" for event in OBJECTS)
SAVED = {
    "plain": TABLE,
    "no last line break": TABLE.strip(),
    "bom and crlf": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "carriage returns": TABLE.replace("\n", "\r"),
    "semicolons": "area;city;y\n104;Orléans;1234,5\n0,25;a, b;-2\n",
    "semicolons and thousands": "area;city;y\n104;Orléans;1.234,5\n0,25;a, b;-2\n",
    "spaced thousands": "area;city;y\n104;Orléans;1\u202f234,5\n0,25;a, b;−2\n",
    "quoted decimal commas": 'area,city,y\n104,Orléans,"1234,5"\n"0,25","a, b",-2\n',
    "thousands": 'area,city,y\n104,Orléans,"1,234.5"\n0.25,"a, b",-2\n',
    "accounting": 'area,city,y\n１０４,Orléans,"$1,234.50"\n0.25%,"a, b",(2.00)\n',
    "trailing minus": "area;city;y\n104;Orléans;1.234,50 €\n0,25;a, b;2,00-\n",
    "tabs": "area\tcity\ty\n104\tOrléans\t1234.5\n0.25\ta, b\t-2\n",
    "pipes": "area|city|y\n104|Orléans|1234.5\n0.25|a, b|-2\n",
    "spaces": 'area  city y\n 104 Orléans  1234.5\n0.25 "a, b"   -2\n',
    "excel hint": "sep=;\narea;city;y\n104;Orléans;1234.5\n0.25;a, b;-2\n",
    "padded": ' area , city , Y \n" 104", Orléans , 1234.5 \n  .25, "a, b" ,"-2"\n',
    "title": 'Sales of "y", by area\nYear,2024,\nTarget,y,\n,,\n\n' + TABLE,
    "empty rows and columns": 'area,city,y,,\n\n104,Orléans,1234.5,,\n,,,,\n  \n0.25,"a, b",-2\n,,,,\n',
    "index column": ',area,city,y\n0,104,Orléans,1234.5\n1,0.25,"a, b",-2\n',
    "concatenated": 'area,city,y\n104,Orléans,1234.5\n\ufeff"AREA",city,y\n0.25,"a, b",-2\narea,city,y\n',
    "json lines": "\ufeff\n" + LINES.replace("\n", "\r\n \n"),
    "json array": json.dumps(OBJECTS),
    "pretty array": json.dumps(OBJECTS, indent=2),
    "pretty objects": "\n".join(json.dumps(event, indent="\t") for event in OBJECTS),
    "lines with commas": LINES.replace("\n", ",\n"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, via="file", **settings):
        content = content.encode() if isinstance(content, str) else content
        if via == "file":
            (tmp_path / "input").write_bytes(content)
            return drain(open_source(tmp_path / "input", **settings))[0]
        reader, writer = os.pipe()
        with open(reader), open(writer, "wb") as pipe:
            pipe.write(content)
            pipe.close()
            return drain(open_source(f"/dev/fd/{reader}", **settings))[0]

    return read


@pytest.fixture
def cut_reads(monkeypatch):
    """Makes each read of the descriptor, and each refill of the window, give only a few bytes."""
    rng, whole = random.Random(0), RawInput.readinto

    def cut(most):
        monkeypatch.setattr(Content, "live", property(lambda _: True, lambda *_: None), raising=False)
        monkeypatch.setattr(RawInput, "readinto", lambda raw, view: whole(raw, view[: rng.randint(1, most)]))

    return cut


@pytest.mark.parametrize("via", ["file", "pipe"])
@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(read, cut_reads, form, via):
    assert read(SAVED[form], via) == CLEAN
    cut_reads(1)
    assert read(SAVED[form], via) == CLEAN


@pytest.mark.parametrize("via", ["file", "pipe"])
def test_no_cutting_into_reads_changes_what_mangled_input_gives(read, cut_reads, via):
    def outcome(content):
        try:
            return read(content, via)
        except InputError as error:
            return str(error).partition(": ")[2]

    rng = random.Random(int(os.environ.get("FUZZ_SEED", 0)))
    damage = [
        b'"',
        b"\n",
        b"\r",
        b"{",
        b"}",
        b"[",
        b",",
        b";",
        b"1,234",
        b"\xff",
        b'"a\nb"',
        b"junk\n",
        b"\nTotal,5,5\n",
        b"\n1,2\n",
    ]
    for _ in range(120):
        content = rng.choice(list(SAVED.values())).encode() * rng.randint(1, 3)
        for _ in range(rng.randrange(4)):
            at = rng.randrange(len(content) + 1)
            content = content[:at] + rng.choice(damage) + content[at + rng.randrange(3) :]
        cut_reads(1 << 20)
        whole = outcome(content)
        cut_reads(rng.choice([1, 5, 40]))
        assert outcome(content) == whole, content


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-32"])
def test_other_encodings_take_the_flag(read, cut_reads, encoding):
    content = TABLE.replace("city", "cité").encode(encoding)
    with pytest.raises(InputError, match=f"--encoding {encoding}"):
        read(content)
    cut_reads(3)
    assert [event["cité"] for event in read(gzip.compress(content), encoding=encoding)] == ["Orléans", "a, b"]


def test_a_workbook_is_named_for_what_it_is(read):
    with pytest.raises(InputError, match="workbook"):
        read(b"PK\x03\x04\x14\0\0\0")


@pytest.mark.parametrize("via", ["file", "pipe"])
def test_no_header(read, via):
    assert read("1,2,3\n4,,6\n", via) == [{"x0": 1, "x1": 2, "@y": 3}, {"x0": 4, "@y": 6}]
    assert read("y;1,5;\nn;2;3\n", via) == [{"x0": "y", "x1": 1.5}, {"x0": "n", "x1": 2, "@y": 3}]
    assert read("1.0e+00 2\n", via) == [{"x0": 1, "@y": 2}]
    assert read(ROWS, via, columns=("area", "city", "y")) == CLEAN
    assert read(TABLE, via, columns=("area", "city", "y")) == CLEAN


@pytest.mark.parametrize("via", ["file", "pipe"])
def test_headers_without_the_target_or_with_numbers(read, via):
    assert read("Houses\narea,rooms\n104,3\n", via) == [{"area": 104, "rooms": 3}]
    assert read("area\n104\n", via) == [{"area": 104}]
    assert read("city,kind\nparis,flat\n", via) == [{"city": "paris", "kind": "flat"}]
    assert read("2019,2020,y\n1,2,3\n", via) == [{"2019": 1, "2020": 2, "@y": 3}]
    assert read("area,y\n", via) == read("", via) == []


@pytest.mark.parametrize("via", ["file", "pipe"])
@pytest.mark.parametrize(
    "junk", ["hello, world", "a,b,y", "42", '3, "b": 2, "y": 1}', '{"area": 1', "[1, 2]", "{", '"']
)
def test_a_junk_first_line_leaves_json_lines_as_they_are(read, junk, via):
    reason, *events = read(junk + "\n" + LINES, via)
    assert "JSON" in reason
    assert events == CLEAN


def test_a_file_of_json_lines_may_even_start_with_a_row_of_numbers(read):
    assert read("1,2,3\n" + LINES)[1:] == CLEAN


def test_a_broken_object_spoils_no_other(read):
    pretty = SAVED["pretty objects"]
    for broken in (pretty[:12], pretty[:24], pretty[:27]):
        reason, *events = read(broken + "\n" + pretty)
        assert "broken JSON" in reason
        assert events == CLEAN
    assert read(json.dumps(OBJECTS)[:-5])[0] == CLEAN[0]


@pytest.mark.parametrize("via", ["file", "pipe"])
@pytest.mark.parametrize("most", [1, 1000])
def test_a_last_row_of_totals_is_rejected_unless_total_is_a_category(read, cut_reads, via, most):
    cut_reads(most)
    first = {"kind": "a", "@y": 1}
    total = {"kind": "Total", "@y": 3}
    assert read("kind,y\na,1\nTotal,3\n,\n", via) == [first, "the row holds the table's totals"]
    assert read("kind,y\nTotal,3\na,1\nTotal,3\n", via) == [total, first, total]


def test_line_breaks_in_quotes(read):
    events = read('"area\n(m²)",note,y\n1,"two\r\nlines",2\n')
    assert events == [{"area\n(m²)": 1, "note": "two\r\nlines", "@y": 2}]


@pytest.mark.parametrize("row", ["1,b,2\n", '1,"b",2\n'])
def test_a_stray_quote_spoils_one_row(read, row):
    events = read('a,b,y\n1,5" disk,2\n1,"stray,2\n' + row * 1000)
    assert events[0]["b"] == '5" disk'
    assert "quote" in events[1]
    assert events[2:] == [{"a": 1, "b": "b", "@y": 2}] * 1000


@pytest.mark.parametrize("via", ["file", "pipe"])
def test_a_doubtful_number_is_settled_by_a_later_one_or_by_the_flag(read, via):
    doubtful = "a;y\n7;1\n1,234;2\n"
    with pytest.raises(InputError, match=r"line 3: '1,234' .* --decimal"):
        read(doubtful, via)
    assert read(doubtful, via, decimal=".")[1]["a"] == read(doubtful + "0.5;3\n", via)[1]["a"] == 1234
    assert read(doubtful, via, decimal=",")[1]["a"] == read(doubtful + "0,5;3\n", via)[1]["a"] == 1.234
    assert read(doubtful, via, model=ModelSettings(ignore=("a",)))[1]["@y"] == 2
    assert read("a\ty\n1.234\t2\n", via)[0]["a"] == 1.234


def test_a_late_or_contrary_decimal_mark_is_never_misread(read):
    assert "--decimal" in read("a;y\n" + "1000000;2000000\n" * 20_000 + "1,234;2\n")[-1]
    assert "--decimal" in read("a;y\n1,5;2,5\n1.5;2\n")[-1]


def test_headers_that_would_mislead_are_errors(read):
    with pytest.raises(InputError, match="another order"):
        read("a,b,y\n1,2,3\nb,a,y\n2,1,3\n")
    with pytest.raises(InputError, match="2 columns named 'y'"):
        read("a,y,y\n1,2,3\n")


PUBLISHED = {"AirQualityUCI.csv": {"sep": ";", "decimal": ","}, "winequality-red.csv": {"sep": ";"}}


@pytest.mark.skipif(not DATA.exists(), reason="needs the real data sets")
@pytest.mark.parametrize(
    "path", sorted([*DATA.glob("as_published/*"), *DATA.glob("streams/*.gz")]), ids=lambda p: p.name
)
def test_real_files_read_as_pandas_reads_them(path):
    import pandas as pd

    options = {"keep_default_na": False, "na_values": ["", "NA"]}
    table = pd.read_csv(path, **options, **PUBLISHED.get(path.name, {})).dropna(how="all")
    source, seen = open_source(path, model=ModelSettings(target="none")), 0
    while not source.finished:
        if batch := source.poll(5):
            block = batch.block
            part, seen = table.iloc[seen : seen + len(block)], seen + len(block)
            assert len(block.keys) == part.count().sum()
            for key, name in enumerate(block.names):
                column = part[name].dropna()
                if pd.api.types.is_numeric_dtype(column):
                    np.testing.assert_allclose(block.values[block.keys == key], column, rtol=1e-14)
                else:
                    places = block.values.view("i8")[block.keys == ~key].tolist()
                    text = block.text.tobytes()
                    assert [text[p >> 32 : (p >> 32) + p % 2**32].decode() for p in places] == column.tolist()
    source.close()
    assert seen == len(table)
