"""Checks of opserve as it ships. `./dev check` runs them."""
