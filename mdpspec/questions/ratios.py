"""Incremental cost-effectiveness ratios, along the efficient frontier of some strategies."""

from collections.abc import Sequence
from itertools import pairwise

DOMINATED, EXTENDED = "dominated", "dominated by a mix"


def incremental_ratios(
    costs: Sequence[float], effects: Sequence[float], noise: float = 0.0
) -> list[float | str | None]:
    """For each strategy, the extra cost for each extra unit of effect over the next cheaper one.

    The cheapest has None. Strategies off the frontier are named so, and are compared with none.
    Effects within `noise` of each other count as equal.
    """

    def ratio(low: int, high: int) -> float:
        return (costs[high] - costs[low]) / (effects[high] - effects[low])

    found: list[float | str | None] = [None] * len(costs)
    frontier: list[int] = []
    for number in sorted(range(len(costs)), key=lambda n: (costs[n], -effects[n])):
        if frontier and effects[number] <= effects[frontier[-1]] + noise:
            found[number] = DOMINATED
            continue
        while len(frontier) > 1 and ratio(*frontier[-2:]) > ratio(frontier[-1], number):
            found[frontier.pop()] = EXTENDED
        frontier.append(number)
    for low, high in pairwise(frontier):
        found[high] = ratio(low, high)
    return found
