"""The keyed store that windows and the join share: a `Log` of rows, and a `KeyIndex` into it.

Compiled code reads and writes both, but cannot allocate. So Python reserves space before each call.
"""
