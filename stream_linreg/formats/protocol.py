"""What a format must do. Input comes in two shapes, and a format may read either or both.

A file or pipe is one run of bytes, which a `Cutter` cuts into pieces. Records, such as Kafka's values or the
events of an HTTP request, are separate already, and a `RecordDecoder` reads them. Both give Blocks.

Decoding runs ahead of the engine on several threads. So an event's meaning must not depend on the model's
state, on what was decoded before, or on where the input was cut. An unusable event goes into the Block's
`rejects`. InputError is for an input that cannot be read at all.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from stream_linreg.arrays import Block, Bytes, Ints, Texts
from stream_linreg.formats.buffers import InputBuffer
from stream_linreg.settings.model import ModelSettings

# A piece has about this many events at most, since short ones take far more memory decoded than as they came.
EVENTS_A_PIECE, COSTLY_EVENTS_A_PIECE = 1 << 16, 1 << 13

# Begins the reason for rejecting a record that is in some other format.
WRONG_FORMAT = "the record is binary"


# What an event is to change data: nothing, a row's new state, or a row whose target was corrected.
NO_CHANGE, ROW, CORRECTION = range(3)


def events_a_piece(model: ModelSettings) -> int:
    """Products multiply the memory that a block takes, and the river baseline its time."""
    return COSTLY_EVENTS_A_PIECE if model.degree > 1 or model.baseline == "river" else EVENTS_A_PIECE


class Decoded(NamedTuple):
    """The events of some records. A record may hold any number of them."""

    block: Block
    records: Ints | None = None  # the record of each event, ascending; None if each record has one
    changes: Bytes | None = None  # None if there is no change data


class RecordDecoder(Protocol):
    # How a record that holds several lines is split before `decode`: WHOLE_RECORD if none ever does,
    # JSON_LINES, or the delimiter of CSV rows. The first two are in `text.scanner.framing`.
    framing: int

    def decode(self, records: Texts) -> Block:
        """One event for each record. Any thread may call it."""

    def unpack(self, records: Texts) -> Decoded:
        """Likewise, but all the events that each record holds."""


class Cutter(Protocol):
    """Reads one file or pipe. Once made, it has consumed the header and nothing more.

    To resume a file, the caller then skips the buffer to an offset at which a piece once ended.
    """

    # Bytes that may follow an unfinished last event without changing it, such as line breaks.
    terminators: bytes

    def pieces(self) -> Iterator[Callable[[], Block]]:
        """Calls that each decode some events, on any thread. Each consumes the buffer just to their end."""

    def dialect(self) -> dict[str, Any]:
        """As JSON, all that is needed to go on from here without the header. "format" names the format."""

    def first_event(self, head: bytes) -> bytes:
        """The part of the bytes after the header that identifies the file, however much it grows."""

    def ends_mid_event(self) -> bool:
        """Whether the last event given had no closing mark, so that its writer may add to it."""


class Format(Protocol):
    """Made from the model's and the input's settings. Each method gives None for another format's input."""

    def record_decoder(self) -> RecordDecoder | None:
        """Records have no header, so the settings decide."""

    def cutter(
        self, buffer: InputBuffer, name: str, live: bool, dialect: dict[str, Any] | None
    ) -> Cutter | None:
        """Decide by peeking at the buffer, or by the saved `dialect` of an input that is joined midway.

        A `live` input may pause, so wait for no more of it than is needed. `name` is for messages.
        """
