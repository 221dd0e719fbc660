"""A folder as an input stands for the data files in it and below it, in name order."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from stream_linreg.checkpoint.folder import StateFolder
from stream_linreg.errors import InputError
from stream_linreg.formats.binary import SIGNATURE_BYTES, kind_of

log = logging.getLogger("stream_linreg")

_PACKED = r"(\.gz|\.zst|\.zstd)?"
_DATA = re.compile(
    rf"(?!readme|licen[sc]e).*\.(csv|tsv|txt|jsonl?|ndjson|parquet|parq|pq|avro|arrows?|feather|ipc){_PACKED}|part-[\d-]+{_PACKED}",
    re.IGNORECASE,
)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_TABLE_LOGS = ("_delta_log", ".hoodie", "metadata/version-hint.text")


class InputFile(NamedTuple):
    path: str
    constants: dict[str, str]  # from the folders `name=value` that it is in


def is_data_name(name: str) -> bool:
    return not name.startswith((".", "_")) and bool(_DATA.fullmatch(name))


def input_files(paths: Sequence[str]) -> list[InputFile]:
    found = []
    for path in paths:
        if path == "-" or not os.path.isdir(path):
            found.append(InputFile(path, {}))
            continue
        others: list[Path] = []
        try:
            files = list(_walk(Path(path), {}, others, ()))
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
        if not files:
            raise InputError(f"the folder {path} has no data file, such as a .csv, .jsonl, .parquet or .avro")
        if others:
            log.info(
                "%s: left out %d file(s) that are not named as data, such as %r",
                path,
                len(others),
                others[0].name,
            )
        found += files
    return found


def _walk(
    folder: Path, constants: dict[str, str], others: list[Path], above: tuple[Path, ...]
) -> Iterator[InputFile]:
    if (real := folder.resolve()) in above:
        return
    state = StateFolder(str(folder))
    holds_state = state.lock.exists()
    if any((folder / name).exists() for name in _TABLE_LOGS):
        log.warning(
            "%s is a table with a log, which is not read: files that it has replaced are learned too", folder
        )
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith((".", "_")) or (
            holds_state and (state.owns(entry) or entry == state.rejects)
        ):
            continue
        if entry.is_dir():
            name, is_pair, value = map(unquote, entry.name.partition("="))
            own = {name: "" if value == _HIVE_NULL else value} if is_pair and name else {}
            yield from _walk(entry, constants | own, others, (*above, real))
        elif entry.is_file() and (is_data_name(entry.name) or (not entry.suffix and _has_signature(entry))):
            yield InputFile(str(entry), constants)
        else:
            others.append(entry)


def _has_signature(path: Path) -> bool:
    with path.open("rb") as file:
        return kind_of(file.read(SIGNATURE_BYTES)) is not None
