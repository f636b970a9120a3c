"""Everything that talks to Kafka: security, topics, Faust's private parts, and writing records."""
