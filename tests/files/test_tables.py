"""Parquet, Arrow, Avro containers, zstd and folders."""

import datetime as dt
import io
import json
import os
import threading
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from stream_linreg.errors import InputError, SettingsError
from stream_linreg.files.sink import require_distinct
from stream_linreg.formats.arrow import tables
from stream_linreg.formats.avro import container
from stream_linreg.settings.model import ModelSettings
from tests.support.decoding import drain, events_of, open_source
from tests.support.serializers import record

SCHEMA = record("E", a="long", city="string", y="double")


def rows(count, first=0):
    return [{"a": i, "city": f"c{i // 40}", "y": i / 2} for i in range(first, first + count)]


def read_rows(count, first=0):
    return [{"a": row["a"], "city": row["city"], "@y": row["y"]} for row in rows(count, first)]


def written(form, values, **options):
    out = io.BytesIO()
    if form == "avro":
        fastavro.writer(out, SCHEMA, values, sync_interval=200, sync_marker=bytes(range(16)), **options)
    elif form == "zst":
        lines = [json.dumps(value).encode() + b"\n" for value in values]
        out.write(b"".join(zstandard.compress(b"".join(lines[i : i + 70])) for i in range(0, len(lines), 70)))
    elif form == "parquet":
        pq.write_table(pa.Table.from_pylist(values), out, row_group_size=64, **options)
    else:
        batches = [pa.RecordBatch.from_pylist(values[i : i + 30]) for i in range(0, len(values), 30)]
        if form == "arrows":  # each batch replaces the dictionary
            batches = [batch.set_column(1, "city", batch["city"].dictionary_encode()) for batch in batches]
        with (pa.ipc.new_file if form == "arrow" else pa.ipc.new_stream)(out, batches[0].schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
    return out.getvalue()


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(tables, "BATCH_VALUES", 75)
    monkeypatch.setattr(container, "PIECE_BYTES", 500)


@pytest.mark.parametrize("form", ["parquet", "arrow", "arrows", "avro"])
def test_a_file_is_resumed_after_any_batch_under_any_name(tmp_path, form):
    path, position, events = tmp_path / "0", {}, []
    path.write_bytes(written(form, rows(200)))
    for run in range(1, 100):
        source = open_source(path := path.rename(tmp_path / str(run)), position=position)
        while not (batch := source.poll(5)) and not source.finished:
            pass
        position = json.loads(json.dumps(source.position()))
        source.close()
        if not batch:
            break
        assert batch.places.numbers[0] == len(events) + 1
        events += events_of(batch.block)
    assert events == read_rows(200) and run > 4


@pytest.mark.parametrize("form", ["parquet", "arrow", "avro"])
def test_a_rewritten_file_is_told_from_a_new_one(tmp_path, form):
    path = tmp_path / "export"
    path.write_bytes(written(form, rows(100)))
    drain(source := open_source(path))
    path.write_bytes(written(form, rows(50) + rows(100, 500)))
    with pytest.raises(InputError, match="--on-change continue to go on after event 100"):
        drain(open_source(path, position=source.position()))
    assert drain(open_source(path, position=source.position(), on_change="continue"))[0] == read_rows(50, 550)
    path.write_bytes(written(form, rows(30, 1000)))
    assert drain(open_source(path, position=source.position()))[0] == read_rows(30, 1000)


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_avro_codecs(tmp_path, codec):
    content = written("avro", rows(100))
    if codec == "zstandard":  # fastavro needs a library of its own for this one
        from tests.support.fuzz_typed import zigzag

        head = written("avro", []).replace(b"\x08null", b"\x12zstandard")
        blocks = [
            (one.num_records, zstandard.compress(one.bytes_.getvalue()))
            for one in fastavro.block_reader(io.BytesIO(content))
        ]
        content = head + b"".join(
            zigzag(count) + zigzag(len(body)) + body + head[-16:] for count, body in blocks
        )
    (tmp_path / "a").write_bytes(content if codec == "zstandard" else written("avro", rows(100), codec=codec))
    assert drain(open_source(tmp_path / "a"))[0] == read_rows(100)


@pytest.mark.parametrize("form", ["avro", "arrows", "zst"])
def test_a_pipe_gives_what_has_come_and_the_rest_later(tmp_path, form):
    content, (reader, writer) = written(form, rows(200)), os.pipe()
    os.write(writer, content[: len(content) // 2])
    source = open_source(f"/dev/fd/{reader}")
    first = events_of(source.poll(60).block)
    threading.Thread(
        target=lambda: (os.write(writer, content[len(content) // 2 :]), os.close(writer))
    ).start()
    assert first + drain(source)[0] == read_rows(200)
    os.close(reader)


@pytest.mark.parametrize("form", ["parquet", "arrow", "arrows", "avro", "zst"])
def test_a_truncated_file_stops_the_run_after_its_whole_events(tmp_path, form):
    (tmp_path / "a").write_bytes(written(form, rows(200))[:-30])
    source, events = open_source(tmp_path / "a"), []
    with pytest.raises(InputError, match="truncated"):
        while not source.finished:
            events += events_of(batch.block) if (batch := source.poll(5)) else []
    source.close()
    assert events == read_rows(len(events)) and (len(events) > 100 or form in ("parquet", "arrow"))


def test_a_broken_avro_record_spoils_only_the_rest_of_its_block(tmp_path):
    content = written("avro", rows(100))
    (tmp_path / "a").write_bytes(content.replace(b"\x06\x04c0", b"\x06\x03c0"))
    events = drain(open_source(tmp_path / "a"))[0]
    bad = [index for index, event in enumerate(events) if isinstance(event, str)]
    assert bad == list(range(3, next(fastavro.block_reader(io.BytesIO(content))).num_records))
    assert events[bad[-1] + 1 :] == read_rows(100)[bad[-1] + 1 :]


def test_parquet_from_a_pipe_is_refused_with_the_reason():
    reader, writer = os.pipe()
    os.write(writer, written("parquet", rows(5)))
    os.close(writer)
    with pytest.raises(InputError, match="give it by name"):
        drain(open_source(f"/dev/fd/{reader}"))
    os.close(reader)


MOMENT = dt.datetime(2024, 2, 29, 1, 2, 3, 500_000)
VECTOR = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)
COLUMNS = [
    (pa.float16(), 1.5, 1.5),
    (pa.float32(), float("nan"), {}),
    (pa.int8(), -3, -3),
    (pa.uint64(), 2**64 - 1, 2.0**64),
    (pa.bool_(), True, 1),
    (pa.decimal128(38, 18), Decimal("0.1"), 0.1),
    (pa.decimal128(30, 0), Decimal(10**25), 1e25),
    (pa.string(), " $1,234.50 ", 1234.5),
    (pa.large_string(), "NA", {}),
    (pa.string_view(), "Orléans", "Orléans"),
    (pa.dictionary(pa.int8(), pa.string()), "a", "a"),
    (pa.binary(), b"\xff", {}),
    (pa.uuid(), bytes(16), "00000000-0000-0000-0000-000000000000"),
    (pa.null(), None, {}),
    (pa.date32(), MOMENT.date(), "2024-02-29"),
    (pa.date64(), MOMENT.date(), "2024-02-29"),
    (pa.timestamp("ns"), MOMENT, "2024-02-29T01:02:03.500"),
    (pa.timestamp("ms", "Asia/Tokyo"), MOMENT.replace(tzinfo=dt.UTC), "2024-02-29T01:02:03.500Z"),
    (pa.time32("ms"), MOMENT.time(), "01:02:03.500"),
    (pa.duration("ms"), dt.timedelta(seconds=1.5), 1.5),
    (
        pa.struct({"a": pa.int32(), "b": pa.list_(pa.string())}),
        {"a": 1, "b": ["p", None, "q"]},
        {"v.a": 1, "v.b.0": "p", "v.b.2": "q"},
    ),
    (pa.list_(pa.float32(), 2), [1, 2], {"v.0": 1, "v.1": 2}),
    (pa.large_list(pa.struct({"a": pa.int8()})), [None, {"a": 2}], {"v.1.a": 2}),
    (pa.map_(pa.string(), pa.float64()), [("k", 1), ("l", 2)], {"v.k": 1, "v.l": 2}),
    (pa.map_(pa.int32(), pa.float64()), [(-5, 1)], {"v.-5": 1}),
    (
        VECTOR,
        {"type": 0, "size": 2, "indices": [1], "values": [7]},
        {"v.type": 1, "v.values.0": 0, "v.values.1": 7},
    ),
    (VECTOR, {"type": 1, "values": [3]}, {"v.type": 1, "v.values.0": 3}),
]


@pytest.mark.parametrize("form", ["parquet", "arrow"])
@pytest.mark.parametrize(("kind", "value", "cells"), COLUMNS, ids=[str(one[0]) for one in COLUMNS])
def test_column_types_with_nulls_among_them(tmp_path, form, kind, value, cells):
    has_nulls = not pa.types.is_fixed_size_list(kind)
    values = [None if i % 3 == 1 and has_nulls else value for i in range(60)]
    table = pa.table({"v": pa.array(values, kind), "__index_level_0__": range(60)})
    if form == "parquet":
        pq.write_table(table, tmp_path / "a")
    else:
        with pa.ipc.new_file(tmp_path / "a", table.schema) as writer:
            writer.write_table(table)
    cells = cells if isinstance(cells, dict) else {"v": cells}
    assert drain(open_source(tmp_path / "a"))[0] == [{} if one is None else cells for one in values]


def test_roles_and_bad_rows_of_a_table(tmp_path):
    table = pa.table(
        {
            "id": [2**62 + 1, 2, 3],
            "user": [2**62 + 1, 7, 7],
            "y": ["1", "oops", None],
            "m": pa.array([[], [], [("k", 1), ("k", 2)]], pa.map_(pa.string(), pa.int8())),
        }
    )
    pq.write_table(table, tmp_path / "a")
    assert drain(open_source(tmp_path / "a", model=ModelSettings(id="id", categorical=("user",))))[0] == [
        {"@id": (str(2**62 + 1), True), "user": str(2**62 + 1), "@y": 1},
        "the target is not a number: 'oops'",
        "two fields flatten to one name",
    ]


def test_a_long_string_that_a_dictionary_repeats_keeps_batches_small(tmp_path, monkeypatch):
    monkeypatch.undo()
    texts = pa.DictionaryArray.from_arrays([0] * 5000, ["x" * 100_000])
    pq.write_table(pa.table({"note": texts}), tmp_path / "a", store_schema=False)
    source = open_source(tmp_path / "a")
    assert source.poll(60).block.text.nbytes < 8 << 20
    source.close()


def test_events_inside_a_column(tmp_path):
    lists = [rows(2), None, [], rows(1, 2)]
    pq.write_table(pa.table({"rows": lists, "text": list(map(json.dumps, lists))}), tmp_path / "a")
    assert drain(open_source(tmp_path / "a", unwrap="rows")) == (read_rows(3), [1, 2, 3])
    assert [
        one for one in drain(open_source(tmp_path / "a", unwrap="text"))[0] if isinstance(one, dict)
    ] == read_rows(3)


def test_a_folder_is_its_data_files_in_name_order(tmp_path):
    files = {
        "b/part-00000": written("zst", rows(1, 2)),
        "a.parquet": written("parquet", rows(2)),
        "c.avro": written("avro", rows(1, 3)),
        "day=2024-01-01/shop=a%2Fb/000000_0": written("parquet", rows(1, 4)),
        "day=2024-01-02/shop=__HIVE_DEFAULT_PARTITION__/000000_0": written("parquet", rows(1, 4)),
        **dict.fromkeys(
            ("_SUCCESS", ".a.parquet.crc", "README.txt", "notes.md", "_temporary/a.csv"), b"junk"
        ),
        **dict.fromkeys(("state/lock", "state/model.json", "state/rejects.jsonl"), b"junk"),
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    source, last = open_source(tmp_path), read_rows(1, 4)[0]
    assert drain(source)[0] == [
        *read_rows(4),
        last | {"day": "2024-01-01", "shop": "a/b"},
        last | {"day": "2024-01-02"},
    ]
    (tmp_path / "0.csv").write_text("a,y\n9,9\n")
    assert drain(open_source(tmp_path, position=source.position()))[0] == [{"a": 9, "@y": 9}]
    with pytest.raises(InputError, match="has no data file"):
        open_source(tmp_path / "state")
    with pytest.raises(SettingsError, match="would be read as part of"):
        require_distinct([str(tmp_path)], {"predictions": str(tmp_path / "out.jsonl")})
