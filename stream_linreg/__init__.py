"""Streaming linear regression: fast, untuned, and exact across crashes."""
