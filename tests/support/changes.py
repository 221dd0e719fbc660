"""Changes to rows, as Debezium writes them."""

from tests.support.serializers import record


def change(op, before, after):
    return {"before": before, "after": after, "source": {"table": "trips", "ts_ms": 1}, "op": op, "ts_ms": 2}


def envelope(**columns):
    return record(
        "Envelope",
        before=["null", record("Value", **columns)],
        after=["null", "Value"],
        source=record("Source", table="string", ts_ms="long"),
        op="string",
        ts_ms=["null", "long"],
    )
