"""Checks a syntax tree, and lowers it to the IR by partial evaluation."""
