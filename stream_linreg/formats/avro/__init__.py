"""Avro: its schemas, the kernel that walks a datum, and container files."""
