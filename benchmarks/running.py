"""`mdpspec run` and Python agents, beside the scripts that a user of Gymnasium would write.

Commands are timed as whole processes, and include solving the model and scoring the agent, which
the scripts do not do. A first run has an empty cache of compiled code, as after installing. The
agent written in Python does the same sums on both sides, and they take most of our time.
"""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import running_peers as peers
from measuring import MDPSPEC, SPECS, Row, run_process, show
from simulating_peers import best_time

import mdpspec

MODELS = Path(__file__).with_name("models")
LOOP = "the usual Gymnasium loop"
LEARN = "--agent q-learning --with gamma=0.6 --episodes"
PULL = "--episodes 1 --runs"
# A title, the spec and our arguments; the peer's name and its arguments; the target.
COMMANDS = (
    ("Ten random episodes", "frozen_lake", "", LOOP, "at_random FrozenLake-v1 10", 2),
    ("Taxi, 1,000 episodes", "taxi", f"{LEARN} 1e3", LOOP, "q_learning Taxi-v4 1000", 2),
    ("Taxi, 100,000 episodes", "taxi", f"{LEARN} 1e5", LOOP, "q_learning Taxi-v4 100000", 20),
    ("Restaurants, 200 runs", "restaurants", f"--agent ucb1 {PULL} 200", "Python", "ucb1 - 200", 2),
    (
        "Ten-armed testbed, 2,000 runs",
        "ten_armed_testbed",
        f"--agent epsilon-greedy {PULL} 2000",
        "NumPy, all runs at once",
        "testbed - 2000",
        2,
    ),
    (
        "A million states, 10,000 episodes",
        "reservoirs",
        f"{LEARN} 1e4",
        LOOP,
        "q_learning Reservoirs-v0 10000",
        2,
    ),
    ("Too large to build", "fleet", "--episodes 3000", LOOP, "at_random Fleet-v0 3000", 2),
)


def rows() -> Iterator[Row]:
    yield from command_rows()
    yield from own_rows()
    yield from sweep_rows()


def _spec(name):
    return next(path for folder in (SPECS, MODELS) for path in folder.glob(f"{name}.mdp"))


def command_rows() -> Iterator[Row]:
    for title, spec, arguments, peer, script, target in COMMANDS:
        command = MDPSPEC, "run", _spec(spec), "--seed", 0, *arguments.split()
        theirs = run_process(sys.executable, peers.__file__, *script.split()).seconds
        with tempfile.TemporaryDirectory() as cache:
            first = run_process(*command, MDPSPEC_CACHE=cache).seconds
            later = min(run_process(*command, MDPSPEC_CACHE=cache).seconds for _ in range(2))
        yield Row(title, later, peer, theirs, "s", target)
        yield Row(f"{title}, first run", first, peer, theirs, "s")


def own_rows() -> Iterator[Row]:
    for title, spec, name, episodes in (
        ("Taxi", "taxi", "Taxi-v4", 1000),
        ("FrozenLake", "frozen_lake", "FrozenLake-v1", 5000),
        ("A million states", "reservoirs", "Reservoirs-v0", 500),
    ):
        model = mdpspec.load(_spec(spec))
        ours = partial(mdpspec.run, model, peers.Learner, episodes=episodes, score=False, workers=1)
        rates = _rate(lambda ours=ours: ours().steps), _rate(peers.q_learning, name, episodes)
        yield Row(f"{title}, Q-learning written in Python", rates[0], LOOP, rates[1], "steps/s", 2)


def _rate(job, *arguments):
    """The best of a few, whose numbers of steps may differ."""
    steps = []
    times = [best_time(lambda: steps.append(job(*arguments)), 1) for _ in range(3)]
    return max(count / seconds for count, seconds in zip(steps, times, strict=True))


def sweep_rows(episodes=200) -> Iterator[Row]:
    sweep = {"alpha": [k / 10 for k in range(1, 11)], "epsilon": [k / 40 for k in range(1, 21)]}
    points = [{"alpha": a, "epsilon": e} for a in sweep["alpha"] for e in sweep["epsilon"]]
    lake = mdpspec.load(_spec("frozen_lake"))
    arguments = {"sweep": sweep, "episodes": episodes, "gamma": 0.6, "ties": "first", "workers": 1}
    ours = best_time(partial(mdpspec.compare, lake, ["q-learning"], checkpoints=1, **arguments))
    theirs = best_time(
        lambda: [peers.q_learning("FrozenLake-v1", episodes, **p) for p in points], 1
    )
    yield Row(
        f"FrozenLake, a sweep of 200 options, {episodes} episodes", ours, LOOP, theirs, "s", 2
    )


if __name__ == "__main__":
    show(rows())
