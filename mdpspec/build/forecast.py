"""Refuses a model that is far past the limit on transitions, without counting up to the limit."""

import numpy as np

from mdpspec.build.runner import Runner
from mdpspec.codegen import memory as m
from mdpspec.support.arrays import Ints
from mdpspec.support.limits import limit, refusal

# If 3 in 10 of the choices that wait are each large enough, they alone pass the limit. Were there
# fewer, 14 of 16 picked at random would be that large about three times in a million.
SHARE, PICKS, MISSES_ALLOWED = 0.3, 16, 2


def refuse_if_hopeless(runner: Runner, waiting: Ints, path: str) -> None:
    """`waiting` holds the keys of the states that are found and not yet expanded."""
    actions, rng = len(runner.code.program.action_names), np.random.default_rng(0)
    pairs, sizes = len(waiting) * actions, []
    large = limit("transitions") / (SHARE * pairs)
    for _ in range(PICKS):
        sizes.append(_size(runner, waiting[rng.integers(len(waiting))], int(rng.integers(actions))))
        if sum(size <= large for size in sizes) > MISSES_ALLOWED:
            return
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
