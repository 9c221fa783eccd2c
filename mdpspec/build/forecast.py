"""Refuses a model that is past the limit on transitions, without counting up to the limit.

The test is a betting martingale. Pick choices at random among those that wait, and bet half of the
wealth each time that the choice is larger than their mean could be within the limit. If the model
is within it, the wealth reaches a million only once in a million times (Ville's inequality).
"""

import numpy as np

from mdpspec.build.runner import Runner
from mdpspec.codegen import memory as m
from mdpspec.support.arrays import Ints
from mdpspec.support.limits import limit, refusal

ODDS, RUIN, MOST_PICKS = 1e6, 0.01, 300


def refuse_if_hopeless(runner: Runner, waiting: Ints, path: str) -> None:
    """`waiting` holds the keys of the states that are found and not yet expanded."""
    actions, rng = len(runner.code.program.action_names), np.random.default_rng(0)
    pairs, sizes = len(waiting) * actions, list[int]()
    allowed, wealth = limit("transitions") / pairs, 1.0
    while wealth < ODDS:
        if wealth < RUIN or len(sizes) == MOST_PICKS:
            return
        sizes.append(_size(runner, waiting[rng.integers(len(waiting))], int(rng.integers(actions))))
        wealth *= (1 + sizes[-1] / allowed) / 2
    estimate = float(f"{np.mean(sizes) * pairs:.2g}")
    raise refusal("transitions", f"the model has about {estimate:,.0f} transitions or more", path)


def _size(runner: Runner, key: Ints, action: int) -> int:
    """The transitions of one choice; 0 if it is none, or fails."""
    ending, failed = runner.compute(m.INSPECT, key[None])
    if ending[0] or failed[0]:
        return 0
    runner.renew()
    status, moved, _ = runner.outcomes(m.STEP, runner.code.space.unpack(key).tolist(), action)
    return len(moved.probability) if status == m.MOVED else 0
