"""An event's way from its bytes to a learned example. It knows no Kafka and does no I/O."""
