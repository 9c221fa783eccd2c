"""Environments beside Gymnasium's own, hand-written ones and gymnax."""

import os
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import gymnasium
import numpy as np
import peers.handwritten_envs  # noqa: F401 (registers them)
from measuring import MODELS, PEERS, SPECS, Row, best_times, run_process

import mdpspec

OURS, RATE = "mdpspec.gym:Spec-v0", "steps/s"


def step(job: str, path: Path, observation: str, peer: str, count: int = 30_000) -> Row:
    def walk(env: gymnasium.Env) -> None:
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    ours = gymnasium.make(OURS, path=path, observation=observation)
    theirs = gymnasium.make(peer, disable_env_checker=True)
    actions = np.random.default_rng(0).integers(ours.action_space.n, size=count).tolist()
    times = best_times(partial(walk, ours), partial(walk, theirs), repeats=5)
    name = "Gymnasium" if path.parent == SPECS else "a hand-written environment"
    return Row(job, count / times[0], name, count / times[1], RATE)


def vector_rate(env: gymnasium.vector.VectorEnv, steps: int) -> float:
    shape = steps // env.num_envs, env.num_envs
    actions = np.random.default_rng(0).integers(env.single_action_space.n, size=shape)
    env.reset(seed=0)
    (seconds,) = best_times(lambda: [env.step(row)[1][0] for row in actions], repeats=5)
    return actions.size / seconds


def taxis(count: int = 64) -> Row:
    ours = gymnasium.make_vec(OURS, count, path=SPECS / "taxi.mdp")
    theirs = gymnasium.make_vec("Taxi-v4", count, "sync", disable_env_checker=True)
    rates = vector_rate(ours, 4000 * count), vector_rate(theirs, 10_000)
    return Row(f"Taxi, {count} environments", rates[0], "SyncVectorEnv", rates[1], RATE)


def lakes(count: int = 1024) -> Row:
    layout = gymnasium.make("FrozenLake8x8-v1").unwrapped.desc.astype(str).tolist()
    env = mdpspec.load(MODELS / "lake.mdp", layout=layout).vector_env(count)
    job, ours = f"FrozenLake 8x8, {count:,} environments", vector_rate(env, 10_000_000)
    if "PEERS_PYTHON" not in os.environ and not find_spec("gymnax"):
        return Row(job, ours, "gymnax is not installed", None, RATE)
    python = os.environ.get("PEERS_PYTHON", sys.executable)
    theirs = float(run_process(python, PEERS / "gymnax_lake.py", count).output)
    return Row(job, ours, "gymnax", theirs, RATE)


def frames(count: int = 300) -> Row:
    def film(env: gymnasium.Env) -> None:
        env.reset(seed=0)
        env.action_space.seed(0)
        for _ in range(count):
            if any(env.step(env.action_space.sample())[2:4]):
                env.reset()
            env.render()

    ours = mdpspec.load(SPECS / "taxi.mdp").env(render_mode="rgb_array")
    theirs = gymnasium.make("Taxi-v4", render_mode="rgb_array")
    times = best_times(partial(film, ours), partial(film, theirs))
    return Row("Taxi, `rgb_array`", count / times[0], "Gymnasium", count / times[1], "frames/s")


ROWS = {
    "step-taxi": partial(step, "Taxi, one `step`", SPECS / "taxi.mdp", "index", "Taxi-v4"),
    "step-million": partial(
        step, "A million states, one `step`", MODELS / "reservoirs.mdp", "dict", "Reservoirs-v0"
    ),
    "step-unbuilt": partial(
        step, "Too large to build, one `step`", MODELS / "fleet.mdp", "dict", "Fleet-v0"
    ),
    "vector-taxi": taxis,
    "vector-lake": lakes,
    "frames": frames,
}
