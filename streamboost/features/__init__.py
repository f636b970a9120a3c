"""Ids, text and times as numbers.

`reader.Reader` turns a raw event into a row of numbers and hashed tokens, without any label.
`encoder.Encoder` is the compiled state that turns such a row into features, by what the labels of
earlier events have taught it. `classifier.RawClassifier` is the base of the models that use both.
"""
