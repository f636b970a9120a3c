"""The ways in which a worker's shards can learn."""
