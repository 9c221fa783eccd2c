"""The front end for the PRISM language: from a model and a query to the IR."""
