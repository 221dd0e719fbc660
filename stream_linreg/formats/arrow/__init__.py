"""Parquet and Arrow, by pyarrow. Import it only after `binary.require_pyarrow`."""
