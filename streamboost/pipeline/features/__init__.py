"""From an event's fields to what the models see: those selected, and per-key windows."""
