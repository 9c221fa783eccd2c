"""Each bandit agent beside a Numba loop written by hand for it.

Agents run on one core through `mdpspec.run`, after compiling. Our times include curves and exact
scores, which the loops lack; on the testbed that means building a model for each run.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pulling_loops as loops
from learning import MODELS, agent_row, run
from measuring import SPECS, Row, show

import mdpspec

SLOW = {"kl-ucb": 20, "thompson-bernoulli": 10}


def rows() -> Iterator[Row]:
    restaurants, rng = mdpspec.load(SPECS / "restaurants.mdp"), np.random.default_rng(0)
    adverts = mdpspec.load(MODELS / "adverts.mdp")
    for agent in loops.AGENTS:
        loop, target = loops.bandit(agent), 2 if agent == "thompson-bernoulli" else 0.5
        for title, model, most in (("Restaurants", restaurants, 2000), ("1,000 arms", adverts, 2)):
            runs = max(most // SLOW.get(agent, 1), 1)
            ours = partial(run, model, agent, episodes=1, runs=runs)
            theirs = partial(loop, model.tables.reward, model.objective.horizon, runs, rng)
            yield agent_row(f"{title}, {agent}", ours, theirs, target)
    testbed = mdpspec.load(SPECS / "ten_armed_testbed.mdp")
    ours = partial(run, testbed, "epsilon-greedy", episodes=1, runs=2000)
    theirs = partial(loops.bandit("epsilon-greedy", testbed=True), np.zeros(10), 1000, 2000, rng)
    yield agent_row("Ten-armed testbed, epsilon-greedy, 2,000 drawn models", ours, theirs)


if __name__ == "__main__":
    show(rows())
