"""Proofs that values are near the optimum, whatever search found them."""
