"""The worker: its partitions, their checkpoints and its Faust app."""
