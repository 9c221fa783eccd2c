"""The front end of the language: from a spec to the IR."""
