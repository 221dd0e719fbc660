"""Records of JSON that may have envelopes: opened one by one, then decoded together."""

from collections.abc import Callable

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import Block, Texts
from stream_linreg.formats.blocks import as_bytes, as_texts
from stream_linreg.formats.envelopes.opener import Opened, Opener
from stream_linreg.formats.envelopes.route import changes_of
from stream_linreg.formats.merging import thinned, with_originals, without_corrected_ids
from stream_linreg.formats.protocol import NO_CHANGE, Decoded
from stream_linreg.formats.text.event import OVERSIZE_SAMPLE
from stream_linreg.formats.text.spelling import UnusableError


def opened(records: Texts, opener: Opener, decode: Callable[[Texts], Block]) -> Decoded:
    """`decode` gives one event for each record, and opens nothing."""
    events: list[Opened] = []
    owners, reasons = [], {}
    for number, record in enumerate(as_bytes(records)):
        try:
            found = opener.open(record) if len(record) <= limits.MAX_EVENT_BYTES else [Opened(record)]
        except UnusableError as error:
            found, reasons[len(events)] = [Opened(b"")], str(error)
        events += found
        owners += [number] * len(found)
    block = decode(as_texts([one.event for one in events]))
    block.rejects |= reasons
    decoded = Decoded(block, np.array(owners, np.int64))
    if (is_change := np.array([one.before is not None for one in events], np.bool_)).any():
        former = np.full(len(events), np.nan)
        if known := {event: one.before for event, one in enumerate(events) if one.before}:
            former[list(known)] = decode(as_texts(list(known.values()))).y
        changes, is_new = changes_of(former, block.y)
        changes[~is_change] = NO_CHANGE
        block.ids = block.ids and without_corrected_ids(block.ids, changes)
        decoded = thinned(decoded._replace(changes=changes), is_new)
    is_long = records.ends - records.starts > limits.MAX_EVENT_BYTES
    ends = np.where(is_long, records.starts + OVERSIZE_SAMPLE, records.ends)
    return with_originals(decoded, records._replace(ends=ends))
