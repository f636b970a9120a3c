"""Pipelines on Kafka: settings, one partition's state, snapshots, metrics and Faust agents."""
