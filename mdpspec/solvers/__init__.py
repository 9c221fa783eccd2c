"""Optimal values and policies, each with a proven bound on its error.

Search and proof are kept apart: a search may use any heuristic, because only a certificate decides
what is claimed. Each of these imports only those before it:

    problem, scheduling     the arrays, and how kernels run on them
    bellman                 the one backup, and the analysis of its error
    expansion               flat rows from shared ones
    graph/                  components, end components, reachability
    certificates/           from Bellman residuals to bounds on values
    search/                 nearly optimal values, by any means
    decimals                search and proof with more digits than two doubles hold
    objectives/             the argument for each objective
    the other modules       solutions, policies and evaluations of a model
"""
