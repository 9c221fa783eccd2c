"""Each built-in agent beside a Numba loop written by hand for that agent and that problem.

Agents run on one core through `mdpspec.run`, after compiling and building, and each rate is the
best of three. Our times include curves, which the loops lack. They also include solving the model
and scoring the agent, except at a million states, where that would be most of the work. The loops
compute each step from the problem's own formulas.
"""

import sys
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
LEARNERS = ("sarsa", *loops.RULES)
SLOW = {"sarsa-lambda": 10, "dyna-q": 5, "kl-ucb": 20, "thompson-bernoulli": 10}
run = partial(mdpspec.run, seed=0, workers=1)


def rows(wanted: str = "") -> Iterator[Row]:
    """Only the jobs whose titles hold `wanted`."""
    for jobs in (learner_jobs, bandit_jobs, unbuilt_jobs):
        for title, ours, theirs, target in jobs():
            if wanted in title:
                yield _row(title, ours, theirs, target)


def _row(title, ours, theirs, target):
    """The two take turns, so that a busy moment hits both."""
    steps, _ = ours().steps, theirs()
    times = np.min([(best_time(ours, 1), best_time(theirs, 1)) for _ in range(3)], axis=0).tolist()
    return Row(title, steps / times[0], "a Numba loop", steps / times[1], "steps/s", target)


def learner_jobs():
    taxi, steps = mdpspec.load(SPECS / "taxi.mdp"), 10_000_000
    ours = partial(run, taxi, "q-learning", steps=steps, gamma=loops.GAMMA)
    yield "Taxi, q-learning", ours, partial(loops.learner("q-learning", _taxi()), steps), 0.5
    for title, spec, params, problem, steps in (
        ("100 states", "reservoirs", {"size": 10}, loops.reservoirs(10), 5_000_000),
        ("A million states", "reservoirs", {}, loops.reservoirs(1000), 5_000_000),
        ("2,000 actions", "fares", {}, loops.fares(), 100_000),
    ):
        text = (MODELS / f"{spec}.mdp").read_text(encoding="utf-8")
        model = mdpspec.loads(text, **params)
        average = mdpspec.loads(text.replace("discount 0.95", "objective average"), **params)
        score = problem.states < 10**6
        for agent in (*LEARNERS, "optimal", *model.policy_names):
            is_fixed = agent not in LEARNERS or agent == "random"
            length = 10_000_000 if is_fixed else steps // SLOW.get(agent, 1)
            played = average if agent == "differential-q" else model
            given = mdpspec.solve(model) if agent == "optimal" and not score else agent
            ours = partial(run, played, given, steps=length, score=score, checkpoints=1)
            loop = loops.learner(agent if agent in LEARNERS else "policy", problem)
            name = "a named policy" if agent in model.policy_names else agent
            yield f"{title}, {name}", ours, partial(loop, length), 0.5


def _taxi():
    taxi = gymnasium.make("Taxi-v4").unwrapped
    table = np.array([[taxi.P[state][action][0] for action in range(6)] for state in range(500)])
    columns = table[..., 1].astype(int), table[..., 2].copy(), table[..., 3].astype(bool)
    return loops.taxi(*columns, np.flatnonzero(taxi.initial_state_distrib))


def bandit_jobs():
    restaurants = mdpspec.load(SPECS / "restaurants.mdp")
    adverts = mdpspec.load(MODELS / "adverts.mdp", views=10_000)
    for agent in loops.BANDITS:
        loop, target = loops.bandit(agent), 2 if agent == "thompson-bernoulli" else 0.5
        for title, model, runs in (("Restaurants", restaurants, 600), ("1,000 arms", adverts, 2)):
            runs = max(runs // SLOW.get(agent, 1), 1)
            ours = partial(run, model, agent, episodes=1, runs=runs)
            theirs = partial(loop, model.tables.reward, model.objective.horizon, runs)
            yield f"{title}, {agent}", ours, theirs, target
    testbed = mdpspec.load(SPECS / "ten_armed_testbed.mdp")
    ours = partial(run, testbed, "epsilon-greedy", episodes=1, runs=2000)
    theirs = partial(loops.bandit("epsilon-greedy", testbed=True), np.zeros(10), 1000, 2000)
    yield "Ten-armed testbed, epsilon-greedy, 2,000 drawn models", ours, theirs, 0.5


def unbuilt_jobs(steps=20_000):
    fleet = mdpspec.load(MODELS / "fleet.mdp")
    for name, agent in (("random", "random"), ("a named policy", "in_turn")):
        ours = partial(run, fleet, agent, steps=steps, build=False)
        theirs = partial(loops.fleet, 40, agent == "in_turn", steps)
        yield f"Too large to build, {name}", ours, theirs, 0.5


if __name__ == "__main__":
    show(rows(*sys.argv[1:]))
