"""Ids, text and times as numbers.

`reading` turns raw events into a batch of numbers, hashes and tokens, without any label or model.
`shapes` adds the further readings of values such as addresses and lists.
`raw_columns.RawColumns` writes such a batch as rows of one model's columns, and `newcomers` and
`candidates` say which fields get columns.
`encoder.Encoder` is the compiled state that turns such a row into features, by what the labels of
earlier events have taught it. `raw_model.RawModel` is the base of the models that use both.
"""
