"""Events from Kafka, read as raw record batches."""

from stream_linreg.sources.kafka.source import KafkaSource

__all__ = ["KafkaSource"]
