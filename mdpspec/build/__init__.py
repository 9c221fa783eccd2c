"""Explores the states of a program, enumerates its outcomes, and writes its tables."""
