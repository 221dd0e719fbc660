"""Connections to Kafka, shared by its source and sinks."""
