"""The peers of objectives.py, each as a name and a job that gives the value of the start.

As a script, what a user of QuantEcon would write in place of `mdpspec solve`:
python objectives_peers.py ARRAYS.npz -o|--policy FILE.csv
"""

import csv
import itertools
import math
import sys
import warnings
from collections import namedtuple
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from quantecon import markov
from scipy import sparse
from scipy.sparse.linalg import bicgstab

Rival = tuple[str, Callable[[], float]]
PLAIN = ("VALUE_ITERATION",)
ITERATIONS = (*PLAIN, "OPTIMISTIC_VALUE_ITERATION", "TOPOLOGICAL")
DEPTHS, DENSE_STATES = (20, 50, 100), 1000
ACCURATE = {"epsilon": 2e-6, "max_iter": 10**6}
Stock = namedtuple("Stock", "bolts nuts")


def warm_up(model: Any) -> None:
    """Have Numba compile QuantEcon's kernels."""
    for _, job in methods(model, None) + programs(model):
        job()


def _programs_of(model: Any) -> list[Any]:
    """QuantEcon's sparse form; for a small model also the dense one."""
    forms = (False, True) if len(model.states) <= DENSE_STATES else (False,)
    with warnings.catch_warnings(action="ignore"):  # It warns of a discount of 1.
        return [markov.DiscreteDP(*model.arrays(dense).pairs) for dense in forms]


def _from_start(model: Any, values_of: Callable[[], Any]) -> Callable[[], float]:
    start = int(model.start.argmax())
    return lambda: float(values_of()[start])


def backward_induction(model: Any) -> Rival:
    program, steps = _programs_of(model)[0], model.objective.horizon
    return "QuantEcon", _from_start(model, lambda: markov.backward_induction(program, steps)[0][0])


def methods(model: Any, method: str | None) -> list[Rival]:
    """The same method; or, for None, each of them."""
    settings = {
        "value-iteration": [{"method": "vi", **ACCURATE}],
        "policy-iteration": [{"method": "pi"}],
        "modified-policy-iteration": [{"method": "mpi", "k": k, **ACCURATE} for k in DEPTHS],
    }
    chosen = settings[method] if method else sum(settings.values(), [])  # noqa: RUF017
    return [
        ("QuantEcon", _from_start(model, lambda p=program, s=setting: p.solve(**s).v))
        for program, setting in itertools.product(_programs_of(model), chosen)
    ]


def programs(model: Any) -> list[Rival]:
    from scipy.optimize import linprog

    reward, moves, discount, states, _ = model.arrays().pairs
    owners = sparse.csr_array((np.ones(len(states)), states, np.arange(len(states) + 1)))

    def by_highs(method: str) -> Any:
        matrix, ones = discount * moves - owners, np.ones(moves.shape[1])
        found = linprog(ones, matrix, -reward, bounds=(None, None), method=method)
        return found.x if found.success else np.inf * ones

    rivals = [("SciPy's HiGHS", partial(by_highs, each)) for each in ("highs-ds", "highs-ipm")]
    rivals += [("QuantEcon", lambda p=p: p.solve("lp").v) for p in _programs_of(model)[1:]]
    return [(name, _from_start(model, job)) for name, job in rivals]


def evaluations(model: Any, policy: Any, folder: Path) -> list[Rival]:
    """`policy` holds an action for each state, or states x actions probabilities."""
    import mdpspec

    reward, moves, discount, states, actions = model.arrays().pairs
    first_choice = model.tables.first_choice

    def chain() -> tuple[Any, Any]:
        if policy.ndim == 1:
            chosen = np.flatnonzero(actions == policy[states])
            return reward[chosen], moves[chosen]
        mixer = sparse.csr_array((policy[states, actions], np.arange(len(states)), first_choice))
        return mixer @ reward, mixer @ moves

    def densely() -> Any:
        paid, matrix = chain()
        return np.linalg.solve(np.eye(len(paid)) - discount * matrix.toarray(), paid)

    rivals = [("SciPy's BiCGSTAB", lambda: _by_bicgstab(*chain(), discount))]
    rivals += [("NumPy", densely)] * (len(policy) <= DENSE_STATES)
    if policy.ndim == 1:
        rivals += [("QuantEcon", partial(p.evaluate_policy, policy)) for p in _programs_of(model)]
    paid, matrix = chain()
    induced = mdpspec.from_arrays([matrix], -paid, discount=discount, start=model.start)
    found = [(name, _from_start(model, job)) for name, job in rivals]
    return found + storm(induced, folder, PLAIN, "DTMC")


def _by_bicgstab(paid: Any, matrix: Any, discount: float) -> Any:
    system = sparse.eye_array(len(paid), format="csr") - discount * matrix
    return bicgstab(system, paid, rtol=0, atol=1e-6 * (1 - discount) * math.sqrt(len(paid)))[0]


def after_calling(function: Any, shelf: int, job: Callable[[], float]) -> Callable[[], float]:
    stocks = list(itertools.starmap(Stock, itertools.product(range(shelf + 1), repeat=2)))

    def both() -> float:
        np.array([function(stock) for stock in stocks])
        return job()

    return both


def storm(model: Any, folder: Path, ways: tuple[str, ...], kind: str = "MDP") -> list[Rival]:
    """Storm reads our export, whose first line holds the query."""
    import stormpy

    model.save(path := folder / "model.drn")
    path.write_text(text := path.read_text().replace("@type: MDP", f"@type: {kind}", 1))
    query = stormpy.parse_properties(text[3 : text.index("\n")])[0]
    return _checks(stormpy.build_model_from_drn(str(path)), query, ways)


def storm_reach(path: Path, size: int) -> list[Rival]:
    import stormpy

    program, _ = stormpy.instantiate_constants(
        stormpy.parse_prism_program(str(path)), {"size": size}
    )
    query = stormpy.parse_properties('Pmax=? [ F "goal" ]', program)[0]
    return _checks(stormpy.build_model(program, [query]), query, ITERATIONS)


def _checks(model: Any, query: Any, ways: tuple[str, ...]) -> list[Rival]:
    import stormpy
    from storm_peer import environment_for

    def check(environment: Any) -> float:
        return stormpy.model_checking(model, query, environment=environment)[start].value

    start = model.initial_states[0]
    return [("Storm", partial(check, environment_for(way))) for way in ways]


def save_arrays(model: Any, path: Path) -> None:
    reward, moves, discount, states, actions = model.arrays().pairs
    rows = {"data": moves.data, "indices": moves.indices, "indptr": moves.indptr}
    pairs = {"reward": reward, "states": states, "actions": actions}
    np.savez(path, discount=discount, names=model.actions, **pairs, **rows)


def main(arrays: str, option: str, path: str) -> None:
    saved = dict(np.load(arrays))
    moves = sparse.csr_matrix((saved["data"], saved["indices"], saved["indptr"]))
    reward, discount, names = saved["reward"], float(saved["discount"]), saved["names"].tolist()
    program = markov.DiscreteDP(reward, moves, discount, saved["states"], saved["actions"])
    best, side = program.solve("mpi", k=DEPTHS[1], **ACCURATE), math.isqrt(moves.shape[1])
    with open(path, "w" if option == "-o" else "r", newline="") as file:
        if option == "-o":
            q = (reward + discount * (moves @ best.v)).reshape(side**2, -1)
            stocks = (each.tolist() for each in np.divmod(np.arange(side**2), side))
            actions = (names[number] for number in best.sigma)
            writer = csv.writer(file)
            writer.writerow(["bolts", "nuts", "action", "value", *range(q.shape[1])])
            writer.writerows(zip(*stocks, actions, best.v.tolist(), *q.T.tolist(), strict=True))
            return
        numbers, policy = {name: n for n, name in enumerate(names)}, np.zeros(side**2, np.int64)
        for bolts, nuts, action, *_ in itertools.islice(csv.reader(file), 1, None):
            policy[int(bolts) * side + int(nuts)] = numbers[action]
    print(best.v[0], _by_bicgstab(*program.RQ_sigma(policy), discount)[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
