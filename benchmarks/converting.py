"""Models to and from other libraries' objects, and compared: python benchmarks/converting.py

Each time is the best of several, in one process. Where no library does the job, the peer is the
loop that one would write over a Gymnasium table `P`, which is made beforehand. QuantEcon checks
shapes and that each state has an action. pymdptoolbox also checks signs and sums, as mdpspec does;
its check makes a sparse matrix dense, so it gets no large model.
"""

import math
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import networkx
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from measuring import Row, show
from pairs import model as built
from pairs import race, size
from scipy.sparse import csr_array, vstack

import mdpspec


def outcomes(table: Any) -> Iterator[tuple[Any, ...]]:
    for state, offers in table.items():
        for action, listed in offers.items():
            for chance, after, reward, done in listed:
                yield state, action, chance, after, reward, done


def plain_arrays(table: Any) -> object:
    count, actions = len(table), len(table[0])
    entries = [([], [], []) for _ in range(actions)]
    rewards = np.zeros((count, actions))
    for state, offers in table.items():
        for action, listed in offers.items():
            (chances, states, targets), paid = entries[action], 0.0
            for chance, after, reward, _ in listed:
                chances.append(chance)
                states.append(state)
                targets.append(after)
                paid += chance * reward
            rewards[state, action] = paid
    return [csr_array((p, (s, t)), shape=(count, count)) for p, s, t in entries], rewards


def plain_graph(table: Any) -> networkx.MultiDiGraph:
    graph = networkx.MultiDiGraph()
    for state, action, chance, after, reward, done in outcomes(table):
        graph.add_edge(state, after, action=action, probability=chance, reward=reward, done=done)
    return graph


def plain_diff(first: Any, second: Any) -> list[tuple[int, int]]:
    def law(listed: Any) -> dict[Any, float]:
        sums: dict[Any, float] = defaultdict(float)
        for chance, after, reward, done in listed:
            sums[after, done] += chance
            sums[after] += chance * reward
        return sums

    def same(one: Any, other: Any) -> bool:
        return one.keys() == other.keys() and all(math.isclose(one[k], other[k]) for k in one)

    pairs = ((state, action) for state in first for action in first[state])
    return [(s, a) for s, a in pairs if not same(law(first[s][a]), law(second[s][a]))]


def table_of(model: mdpspec.Model) -> Any:
    table = model.env().P
    return {state: dict(table[state]) for state in range(len(model.states))}


def quantecon_model(P: Any, R: Any) -> object:
    from quantecon.markov import DiscreteDP

    actions, states = np.divmod(np.arange(R.size), len(R))
    return DiscreteDP(R.T.ravel(), vstack(P, "csr"), 0.95, states, actions)


def array_rows(model: mdpspec.Model, table: Any) -> Iterator[Row]:
    from mdptoolbox.util import check

    def exported() -> Any:
        arrays = model.arrays()
        return arrays.P, arrays.R

    P, R = exported()
    job, ours = f"`from_arrays`: {size(model)}", lambda: mdpspec.from_arrays(P, R, discount=0.95)
    yield race(job, ours, "QuantEcon", lambda: quantecon_model(P, R))
    if len(R) < 5000:
        with warnings.catch_warnings(action="ignore"):
            row = race(job, ours, "pymdptoolbox", lambda: check(P, R))
        yield row
    yield race(f"`arrays`: {size(model)}", exported, "a loop", lambda: plain_arrays(table))


def model_rows(shelf: int, folder: Path) -> Iterator[Row]:
    model, twin = built("kiosk", shelf=shelf), built("kiosk", shelf=shelf)
    table, other = table_of(model), table_of(twin)
    yield from array_rows(model, table)
    yield race(f"`graph`: {size(model)}", model.graph, "a loop", lambda: plain_graph(table))
    yield race(
        f"GraphML: {size(model)}",
        lambda: model.draw().save(folder / "a.graphml"),
        "a loop and networkx",
        lambda: networkx.write_graphml(plain_graph(table), folder / "b.graphml"),
    )
    yield race(
        f"`diff` of two specs: {size(model)}",
        lambda: mdpspec.diff(model, twin),
        "a loop",
        lambda: plain_diff(table, other),
    )


def lake_rows(side: int) -> Iterator[Row]:
    layout = generate_random_map(side, 0.95, seed=0)
    env = gymnasium.make("FrozenLake-v1", desc=layout)
    spec = built("pond", layout=layout)
    table, theirs, name = table_of(spec), env.unwrapped.P, f"FrozenLake, {side} x {side}"
    yield race(
        f"`from_gymnasium`: {name}",
        lambda: mdpspec.from_gymnasium(env),
        "a loop into SciPy",
        lambda: plain_arrays(theirs),
    )
    yield race(
        f"`diff` against Gymnasium: {name}",
        lambda: mdpspec.diff(spec, mdpspec.from_gymnasium(env, discount=0.99)),
        "a loop",
        lambda: plain_diff(table, theirs),
    )


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        for shelf in (4, 100):
            yield from model_rows(shelf, Path(name))
    for side in (8, 150):
        yield from lake_rows(side)


if __name__ == "__main__":
    show(rows())
