"""The master problem of column generation (Dantzig and Wolfe 1960): the best mix of some policies.

    maximise  sum of w[j] * reward[j] - sum of penalty[k] * excess[k]
    where     sum of w[j] * figure[j][k] - excess[k] <= limit[k],  sum of w[j] = 1,  all >= 0

Near the optimum its columns are almost parallel, and differ by less than the tolerances of a solver
in doubles. It has only a row for each limit, so the simplex method can run in exact fractions.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mdpspec.support.arrays import Array, Reals


class Mix(NamedTuple):
    weights: Reals
    prices: Reals  # The dual values of the limits.
    excess: Reals
    value: float


def best_mix(rewards: Sequence[float], figures: Reals, limits: Reals, penalties: Reals) -> Mix:
    """`figures` is policies x limits."""
    count, rows = figures.shape
    # Columns: weights, slacks, excesses, the right side. Rows: limits, the sum, reduced costs.
    body = [figures.T, np.eye(rows), -np.eye(rows), limits[:, None]]
    total = [*[1.0] * count, *[0.0] * 2 * rows, 1.0]
    costs = [*-np.array(rewards), *[0.0] * rows, *penalties, 0.0]
    tableau = np.frompyfunc(Fraction, 1, 1)(np.vstack([np.hstack(body), total, costs]))
    _pivot(tableau, rows, count - 1)
    basis = [count + row + rows * (tableau[row, -1] < 0) for row in range(rows)] + [count - 1]
    for row in range(rows):
        _pivot(tableau, row, basis[row])
    # Bland's rule cannot cycle. The newest columns come first, since they are the likeliest.
    while len(entering := np.flatnonzero(tableau[-1, :-1] < 0)):
        column = int(entering[-1])
        _, _, row = min(
            (tableau[row, -1] / tableau[row, column], -basis[row], row)
            for row in range(rows + 1)
            if tableau[row, column] > 0
        )
        _pivot(tableau, row, column)
        basis[row] = column
    solution = np.zeros(count + 2 * rows)
    solution[basis] = tableau[:-1, -1]
    prices = tableau[-1, count : count + rows].astype(np.float64)
    return Mix(solution[:count], prices, solution[count + rows :], float(tableau[-1, -1]))


def _pivot(tableau: Array, row: int, column: int) -> None:
    tableau[row] /= tableau[row, column]
    for other in range(len(tableau)):
        if other != row and tableau[other, column]:
            tableau[other] -= tableau[other, column] * tableau[row]
