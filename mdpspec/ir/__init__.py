"""The intermediate representation, and the passes over it."""
