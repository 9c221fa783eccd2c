"""Environments beside Gymnasium's own, hand-written ones, EnvPool and gymnax.

Both sides come from `gymnasium.make` or `make_vec`, without the checker, and take random actions. A
rate of steps includes the resets between episodes, and is the best of a few, after compiling. The
hand-written environments observe a dict; Gymnasium's observe a number or a tuple, which is less
work than a dict or a vector. Making an environment includes its first `reset`; from a file, it also
includes compiling the spec and building the model, which the peers have no need of.
EnvPool and gymnax may live in another environment: set PEERS_PYTHON to its interpreter.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import simulating_by_hand  # noqa: F401  (it registers its environments)
from measuring import SPECS, Row, run_process, show
from simulating_peers import best_time

import mdpspec

MODELS = Path(__file__).with_name("models")
PEERS = Path(__file__).with_name("simulating_peers.py")
PEERS_PYTHON = os.environ.get("PEERS_PYTHON", sys.executable)
OURS, RATE = "mdpspec.gym:Spec-v0", "steps/s"
GAMES = {
    "Taxi": (SPECS / "taxi.mdp", "Taxi-v4"),
    "FrozenLake": (SPECS / "frozen_lake.mdp", "FrozenLake-v1"),
    "CliffWalking": (SPECS / "cliff_walking.mdp", "CliffWalking-v1"),
    "CliffWalking, slippery": (MODELS / "slippery_cliff.mdp", "CliffWalkingSlippery-v1"),
    "Blackjack": (SPECS / "blackjack.mdp", "Blackjack-v1"),
    "A million states": (MODELS / "reservoirs.mdp", "Reservoirs-v0"),
    "Too large to build": (MODELS / "fleet.mdp", "Fleet-v0"),
}
BY_HAND = "Reservoirs-v0", "Fleet-v0"
SINGLES = [(game, "index") for game in list(GAMES)[:6]]
SINGLES += [("Taxi", "vector"), ("Taxi", "dict"), ("Blackjack", "dict")]
SINGLES += [("A million states", "dict"), ("Too large to build", "dict")]
BATCHES = [("Taxi", "index"), ("Blackjack", "index"), ("Taxi", "dict"), ("Blackjack", "vector")]
BATCHES += [("A million states", "index"), ("Too large to build", "dict")]
LAKE = """
param layout = [["S"]]
grid layout
cell home "S": start
cell ice "F"
cell hole "H": terminal
cell goal "G": reward 1, terminal
moves left, down, right, up
slip forward 1 / 3, left 1 / 3, right 1 / 3
time_limit 200
"""


def rows() -> Iterator[Row]:
    yield from step_rows()
    yield from start_rows()
    yield from batch_rows()
    yield from lake_rows()


def _makers(game, form="index", make=gymnasium.make):
    path, peer = GAMES[game]
    return partial(make, OURS, path=path, observation=form), partial(
        make, peer, disable_env_checker=True
    )


def _title(game, form, job):
    return f"{game}, {job}" + ("" if form == "index" else f", as a {form}")


def _peer(game):
    return "a hand-written environment" if GAMES[game][1] in BY_HAND else "Gymnasium"


def _best_times(*jobs):
    """The jobs take turns, so that a busy moment hits all."""
    return np.min([[best_time(job, 1) for job in jobs] for _ in range(5)], axis=0).tolist()


def step_rows(count=30_000) -> Iterator[Row]:
    def walk(env, actions):
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    for game, form in SINGLES:
        envs = [make() for make in _makers(game, form)]
        actions = np.random.default_rng(0).integers(envs[0].action_space.n, size=count).tolist()
        ours, theirs = _best_times(*(partial(walk, env, actions) for env in envs))
        title, peer = _title(game, form, "one `step`"), _peer(game)
        target = 5 if (peer, form) == ("Gymnasium", "index") else 2
        yield Row(title, count / ours, peer, count / theirs, RATE, target)


def start_rows(count=5000) -> Iterator[Row]:
    def restart(env):
        for _ in range(count):
            env.reset()

    for game in ("Taxi", "FrozenLake", "Blackjack"):
        makers = _makers(game)
        ours, theirs = _best_times(*(partial(restart, make()) for make in makers))
        yield Row(f"{game}, `reset`", count / ours, "Gymnasium", count / theirs, "resets/s", 2)
        makers = *makers, mdpspec.load(GAMES[game][0]).env
        read, theirs, loaded = _best_times(*(lambda make=make: make().reset() for make in makers))
        for source, ours in (("a file", read), ("a loaded model", loaded)):
            yield Row(
                f"{game}, made from {source}", 1000 * ours, "Gymnasium", 1000 * theirs, "ms", 2
            )


def batch_rows() -> Iterator[Row]:
    for game, form in BATCHES:
        make_ours, make_theirs = _makers(game, form, gymnasium.make_vec)
        for count in (8, 64):
            ours = _batch_rate(make_ours(num_envs=count), 4000 * count)
            theirs = _batch_rate(make_theirs(num_envs=count, vectorization_mode="sync"), 10_000)
            title = _title(game, form, f"{count} environments")
            yield Row(title, ours, "SyncVectorEnv", theirs, RATE, 2)


def _batch_rate(env, steps):
    shape = steps // env.num_envs, env.num_envs
    actions = np.random.default_rng(0).integers(env.single_action_space.n, size=shape)
    env.reset(seed=0)
    return actions.size / best_time(lambda: [env.step(row)[1][0] for row in actions], 5)


def lake_rows() -> Iterator[Row]:
    layout = gymnasium.make("FrozenLake8x8-v1").unwrapped.desc.astype(str).tolist()
    lake = mdpspec.loads(LAKE, layout=layout)
    for count in (1024, 65_536):
        ours = _batch_rate(lake.vector_env(count), 10_000_000)
        for peer, target in (("EnvPool", 20), ("gymnax", 4)):
            if _has(peer.lower()):
                theirs = float(run_process(PEERS_PYTHON, PEERS, peer.lower(), count).output)
                title = f"FrozenLake 8x8, {count:,} environments"
                yield Row(title, ours, peer, theirs, RATE, target)
            else:
                print(f"skipped {peer}: it is not installed; see PEERS_PYTHON", file=sys.stderr)


def _has(package):
    probe = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec({package!r}))"
    return subprocess.run([PEERS_PYTHON, "-c", probe], check=False).returncode == 0


if __name__ == "__main__":
    show(rows())
