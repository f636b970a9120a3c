"""The parts of `StreamBoost`."""
