"""Searches for nearly optimal values. No bound depends on them."""
