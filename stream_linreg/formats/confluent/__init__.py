"""Records that name their schema in a Confluent-compatible registry."""
