"""The compiled parts of `BoostedTrees`. `ensemble` puts the others together."""
