"""Further readings of values that have a shape: numbers in quotes, addresses, lists and the like.

A doubtful value gets every reading that it allows, and a model learns which of them helps. Those
that do not fit in the value's own cell get cells of their own: see `derived`.
"""
