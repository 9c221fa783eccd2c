"""Optimal values and policies, each with a proven bound on its error.

Searching and proving are kept apart: a search may use any heuristic, because only `bounds` decides
what is claimed. To check the guarantees, read `residuals` and `bounds`, then `acyclic`, `total`,
`average` and `horizon`, which hold the argument for each objective.
"""
