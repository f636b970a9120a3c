"""What every classifier shares. Private: import from `streamboost` instead."""
