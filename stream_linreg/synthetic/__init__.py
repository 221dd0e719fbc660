"""A seeded stream of made-up events, for `generate` and `demo`."""
