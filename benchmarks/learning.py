"""Learners and fixed policies, each beside a Numba loop written by hand for it and its problem.

Agents run on one core through `mdpspec.run`, after compiling and building, and each rate is the
better of two. Our times include curves, which the loops lack. They also include solving the model
and scoring the agent, except at a million states, where that would be most of the work. The loops
compute each step from the problem's own formulas.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gymnasium
import learning_loops as loops
import numpy as np
from measuring import SPECS, Row, show
from simulating_peers import best_time

import mdpspec

MODELS = Path(__file__).with_name("models")
SLOW = {"sarsa-lambda": 5, "dyna-q": 10}
run = partial(mdpspec.run, seed=0, workers=1)


def rows() -> Iterator[Row]:
    taxi, steps = mdpspec.load(SPECS / "taxi.mdp"), 10_000_000
    ours = partial(run, taxi, "q-learning", steps=steps, gamma=loops.GAMMA)
    yield agent_row("Taxi, q-learning", ours, partial(loops.learner("q-learning", _taxi()), steps))
    for title, spec, params, problem, steps in (
        ("100 states", "reservoirs", {"size": 10}, loops.reservoirs(10), 4_000_000),
        ("A million states", "reservoirs", {}, loops.reservoirs(1000), 4_000_000),
        ("2,000 actions", "fares", {}, loops.fares(), 50_000),
    ):
        text = (MODELS / f"{spec}.mdp").read_text(encoding="utf-8")
        model = mdpspec.loads(text, **params)
        average = mdpspec.loads(text.replace("discount 0.95", "objective average"), **params)
        play = partial(run, score=problem.states < 10**6, checkpoints=1)
        for agent in loops.RULES:
            length = steps // SLOW.get(agent, 1)
            ours = partial(
                play, average if agent == "differential-q" else model, agent, steps=length
            )
            theirs = partial(loops.learner(agent, problem), length)
            yield agent_row(f"{title}, {agent}", ours, theirs)
        yield from _fixed_rows(title, model, play, loops.follower(problem))
    yield from _unbuilt_rows()


def agent_row(title, ours, theirs, target=0.5):
    """The two take turns, so that a busy moment hits both. The first turn compiles."""
    steps, _ = ours().steps, theirs()
    times = np.min([(best_time(ours, 1), best_time(theirs, 1)) for _ in range(2)], axis=0).tolist()
    return Row(title, steps / times[0], "a Numba loop", steps / times[1], "steps/s", target)


def _fixed_rows(title, model, play, follow, steps=10_000_000):
    solution, (named,) = mdpspec.solve(model), model.policy_names
    for name, given, table in (
        ("random", "random", []),
        ("optimal", solution, solution.policy),
        ("a named policy", named, model.policy_actions(named)),
    ):
        ours = partial(play, model, given, steps=steps)
        yield agent_row(f"{title}, {name}", ours, partial(follow, np.array(table, np.int32), steps))


def _unbuilt_rows(steps=500_000):
    fleet = mdpspec.load(MODELS / "fleet.mdp")
    for name, agent in (("random", "random"), ("a named policy", "in_turn")):
        ours = partial(run, fleet, agent, steps=steps, build=False)
        theirs = partial(loops.fleet, 40, agent == "in_turn", steps)
        yield agent_row(f"Too large to build, {name}", ours, theirs)


def _taxi():
    taxi = gymnasium.make("Taxi-v4").unwrapped
    table = np.array([[taxi.P[state][action][0] for action in range(6)] for state in range(500)])
    columns = table[..., 1].astype(int), table[..., 2].copy(), table[..., 3].astype(bool)
    return loops.taxi(*columns, np.flatnonzero(taxi.initial_state_distrib))


if __name__ == "__main__":
    show(rows())
