"""A limit on a tracked figure, beside the occupancy linear program in HiGHS and beside Storm."""

import json
import sys
import time
from functools import cache, partial

import numpy as np
from measuring import MODELS, PEERS, Row, checked_peer, run_process

import mdpspec

CAPACITY, BUDGET, PATIENCE = 315, 40, 120
QUERY = f'multi(R{{"cost"}}min=? [C], R{{"overtime"}}<={BUDGET} [C])'


@cache
def ours():
    model = mdpspec.load(MODELS / "overtime.mdp", capacity=CAPACITY)
    mdpspec.solve(model)  # Builds the tables, and loads the compiled code.
    began = time.perf_counter()
    solution = mdpspec.solve(model.subject_to("overtime", "<=", BUDGET))
    return model, solution.value, time.perf_counter() - began


def highs(model) -> tuple[float | None, float]:
    from scipy.optimize import linprog
    from scipy.sparse import csr_array

    tables = model.flat_tables
    count, shape = len(tables.action), (len(tables.action), tables.state_count + 1)
    moves = csr_array((tables.probability, tables.target, tables.first_transition), shape)
    owners = csr_array((np.ones(count), tables.choice_states(), np.arange(count + 1)), shape)
    flow, budget = (owners - moves)[:, :-1].T, tables.tracked["overtime"][None]
    began, how = time.perf_counter(), {"method": "highs-ipm", "options": {"time_limit": PATIENCE}}
    found = linprog(-tables.reward, budget, [BUDGET], flow, tables.start, **how)
    return found.fun if found.success else None, time.perf_counter() - began


def storm(_model) -> tuple[float | None, float]:
    arguments = MODELS / "overtime.prism", QUERY, "MULTI", json.dumps({"capacity": CAPACITY})
    printed = run_process(sys.executable, PEERS / "storm.py", *arguments).output
    answer = json.loads(printed.splitlines()[-1])  # Storm's warnings come first.
    return answer["value"], answer["seconds"]


def beside(name: str, peer) -> Row:
    model, value, seconds = ours()
    theirs, their_seconds = peer(model)
    name = f"{name} (gave no answer)" if theirs is None else checked_peer(name, value, theirs)
    return Row(
        f"A budget for overtime ({len(model.states):,} states)", seconds, name, their_seconds
    )


ROWS = {
    "limit-highs": partial(beside, "HiGHS", highs),
    "limit-storm": partial(beside, "Storm", storm),
}
