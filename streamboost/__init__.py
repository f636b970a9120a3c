"""Online boosting for live event streams."""
