"""Turns the stored state of some shards into that of another number of them."""
