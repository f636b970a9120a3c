"""The parts that `StreamBoostRegressor` has beside those that it shares with `StreamBoost`."""
