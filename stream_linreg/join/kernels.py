"""Matches labels to events, one at a time: `classify` says what an event is, and `settle` records it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_linreg.arrays import Bytes, Flags, Indices, Ints, Rows, Texts
from stream_linreg.features.hashing import hash_text
from stream_linreg.features.tables import IGNORED, Cells
from stream_linreg.jit import Kernel, inline, kernel
from stream_linreg.jit.vector import Record, Records
from stream_linreg.jit.words import i64, prefetch, u64
from stream_linreg.join import pages

# An entry is an event that waits for its label, a label that came first, or an id that has been joined,
# remembered so that a second label is known for what it is.
GONE, WAITING, EARLY_LABEL, JOINED = 0, pages.HAS_RECORD, 2, 3

# What an event is to the join. From LABEL on, its own fields are never read.
PLAIN, WHOLE, REPEATED_EVENT, WAITS, MEETS_LABEL, LABEL, EARLY, REPEATED_LABEL = range(8)

EMPTY = -1
NAME_HASHES = 4096
LOOK_AHEAD = 8  # events
DASH, POINT, ZERO = b"-.0"

ENTRY = np.dtype(
    [
        ("hash", np.uint64),
        ("time", np.int64),
        ("y", np.float64),  # of an early or held-back label
        ("slot", np.uint32),  # of a waiting event's record
        ("state", np.uint8),
        ("frozen", np.bool_),  # it came under --freeze, so its pair is scored and never learned
    ],
    align=True,
)
COUNTS = ("waiting", "early", "joined", "duplicates", "expired", "orphans")
DERIVED = ("waiting", "early", "remembered", "entries", "oldest", "oldest_joined", "page")
# `lead` is how many more events have come without a target than with one; `page` is the one being filled.
LEDGER = np.dtype([(name, np.int64) for name in dict.fromkeys((*COUNTS, *DERIVED, "clock", "lead"))])


class WaitingRoom(NamedTuple):
    ledger: Records
    entries: Records  # in order of arrival
    table: Indices  # open addressing by hash; a power of two, and never more than half full
    pages: Records
    asked: Bytes  # by a hash of its name, whether a field has come in an event without a target
    wait: int  # milliseconds
    most: int
    delay: int


class Join(NamedTuple):
    """The room, and a block's side of it. An empty array stands for what the source does not give."""

    room: WaitingRoom
    id_starts: Ints  # negative for an event with no id
    id_hashes: NDArray[np.uint64]
    times: Ints
    labels: Flags
    name_hashes: Ints  # by key
    has_history: int  # then an event needs no feature to be predicted


@inline
def probe(table: Indices, entries: Records, id_hash: Any) -> int:
    """The place in an open-addressed table that has the entry with this hash, or is EMPTY and would."""
    mask = u64(len(table) - 1)
    at = u64(id_hash) & mask
    while table[at] != EMPTY and entries[table[at]].hash != id_hash:
        at = (at + u64(1)) & mask
    return i64(at)


@inline
def _count(ledger: Record, state: int, change: int) -> None:
    ledger.waiting += change * (state == WAITING)
    ledger.early += change * (state == EARLY_LABEL)
    ledger.remembered += change * (state == JOINED)


@kernel
def index_entries(room: WaitingRoom, counts_too: bool) -> None:
    for index in range(room.ledger[0].entries):
        entry = room.entries[index]
        room.table[probe(room.table, room.entries, entry.hash)] = index
        if counts_too:
            _count(room.ledger[0], entry.state, 1)
            if entry.state == WAITING:
                pages.count_live(room.pages, entry.slot)


def _hash_ids(ids: Texts, hashes: NDArray[np.uint64]) -> None:
    """7 and 7.0 are one id, since a column of them may have been through a float."""
    for i in range(len(hashes)):
        start, end = max(ids.starts[i], 0), max(ids.ends[i], 0) if ids.starts[i] >= 0 else 0
        is_whole = end - start > 2 and ids.data[end - 2] == POINT and ids.data[end - 1] == ZERO
        for at in range(start, end - 2 if is_whole else start):
            is_whole &= ZERO <= ids.data[at] <= ZERO + 9
        hashes[i] = hash_text(ids.data, start, end - 2 * is_whole, u64(0), False)[0]


hash_ids = Kernel(_hash_ids, callee_folders=("features",))


@inline
def _drop(room: WaitingRoom, entry: Record) -> None:
    """A record stays readable until the engine's kernel returns."""
    if entry.state == WAITING:
        pages.release(room.pages, entry.slot)
    _count(room.ledger[0], entry.state, -1)
    entry.state = GONE


@inline
def _expire(room: WaitingRoom) -> None:
    ledger = room.ledger[0]
    while ledger.oldest < ledger.entries:
        entry = room.entries[ledger.oldest]
        if entry.state == WAITING or entry.state == EARLY_LABEL:
            if ledger.clock - entry.time <= room.wait and ledger.waiting + ledger.early <= room.most:
                break
            ledger.expired += entry.state == WAITING
            ledger.orphans += entry.state == EARLY_LABEL
            _drop(room, entry)
        ledger.oldest += 1
    while ledger.oldest_joined < ledger.entries:
        entry = room.entries[ledger.oldest_joined]
        if entry.state == JOINED:
            if ledger.clock - entry.time <= room.wait and ledger.remembered <= room.most:
                break
            _drop(room, entry)
        ledger.oldest_joined += 1


@inline
def _has_features(join: Join, cells: Cells, i: int) -> bool:
    """A label may carry an ISO timestamp. Where most labels are late, also any field that events never do."""
    mostly_late = join.room.ledger[0].lead > 0
    if join.has_history and not mostly_late:
        return True
    for c in range(cells.starts[i], cells.starts[i + 1]):
        key = max(cells.keys[c], ~cells.keys[c])
        if cells.field_of_key[key] != IGNORED and (join.room.asked[join.name_hashes[key]] or not mostly_late):
            span = np.float64(cells.values[c]).view(np.int64)
            start, may_be_date = span >> 32, cells.keys[c] < 0 and span & 0xFFFFFFFF >= 10
            if not (may_be_date and cells.text[start + 4] == DASH and cells.text[start + 7] == DASH):
                return True
    return False


@inline
def classify(join: Join, cells: Cells, i: int, labelled: bool) -> tuple[int, int, int]:
    """The event's role, its place in the table, and its id's entry. Asking again gives the same answer."""
    room, hashes = join.room, join.id_hashes
    if room.delay:
        return WAITS if labelled else PLAIN, 0, 0
    if i + 2 * LOOK_AHEAD < len(hashes):  # a large table's every lookup would wait for memory, twice
        mask = u64(len(room.table) - 1)
        prefetch(room.table, hashes[i + 2 * LOOK_AHEAD] & mask)
        prefetch(room.entries, room.table[hashes[i + LOOK_AHEAD] & mask])
    if len(join.times) and join.times[i] > room.ledger[0].clock:
        room.ledger[0].clock = join.times[i]
        _expire(room)
    if len(hashes) == 0 or join.id_starts[i] < 0:
        return PLAIN, 0, 0
    at = probe(room.table, room.entries, hashes[i])
    known = i64(room.table[at])
    state = GONE if known == EMPTY else room.entries[known].state
    if not labelled:
        role = REPEATED_EVENT if state == WAITING else MEETS_LABEL if state == EARLY_LABEL else WAITS
    elif state != GONE:
        role = LABEL if state == WAITING else REPEATED_LABEL
    else:
        role = EARLY if (len(join.labels) and join.labels[i]) or not _has_features(join, cells, i) else WHOLE
    return role, at, known


@inline
def has_room(room: WaitingRoom, rows: Rows, row: int, memo_size: int) -> bool:
    return pages.has_room(room.pages[room.ledger[0].page], rows, row, memo_size)


@inline
def hold(room: WaitingRoom, rows: Rows, row: int, memo_size: int) -> int:
    """Keep the row of an event that `settle` is about to leave waiting. Gives its memo's address."""
    ledger = room.ledger[0]
    slot = pages.allocate(room.pages, ledger.page, pages.record_size(rows, row, memo_size))
    room.entries[ledger.entries].slot = slot
    return pages.write_row(pages.address(room.pages, slot), memo_size, rows, row)


@inline
def settle(join: Join, cells: Cells, i: int, role: int, at: int, y: float, frozen: bool) -> None:
    room, ledger = join.room, join.room.ledger[0]
    ledger.clock += room.delay > 0  # under --label-delay, time is counted in events
    ledger.duplicates += role in (REPEATED_EVENT, REPEATED_LABEL)
    ledger.lead -= role == WHOLE
    if role < WAITS or role == REPEATED_LABEL:
        return
    entry = room.entries[ledger.entries]
    entry.time, entry.y, entry.frozen = ledger.clock, y, frozen
    entry.state = WAITING if role == WAITS else EARLY_LABEL if role == EARLY else JOINED
    _count(ledger, entry.state, 1)
    ledger.entries += 1
    if room.delay:
        entry.hash = ledger.clock
        return
    if role <= MEETS_LABEL:
        ledger.lead += 1
        for c in range(cells.starts[i], cells.starts[i + 1]):
            room.asked[join.name_hashes[max(cells.keys[c], ~cells.keys[c])]] = True
    if room.table[at] != EMPTY:
        _drop(room, room.entries[room.table[at]])
    ledger.joined += entry.state == JOINED
    entry.hash, room.table[at] = join.id_hashes[i], ledger.entries - 1
    _expire(room)


@inline
def take_due(room: WaitingRoom) -> int:
    """Under --label-delay, the entry whose label has been held back long enough, or EMPTY."""
    ledger = room.ledger[0]
    if not (room.delay and ledger.waiting):
        return EMPTY
    while room.entries[ledger.oldest].state == GONE:
        ledger.oldest += 1
    if room.entries[ledger.oldest].time + room.delay > ledger.clock:
        return EMPTY
    _drop(room, room.entries[ledger.oldest])
    ledger.joined += 1
    return int(ledger.oldest)
