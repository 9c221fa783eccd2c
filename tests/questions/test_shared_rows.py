"""Each question has the same answer on shared rows as on flat tables."""

import pytest

import mdpspec
from mdpspec.ir import staging

SHOP = """
param fee ~ uniform_real(1, 2)
state stock: 0..4 = 0
action order(n: 0..4) when stock + n <= 4:
    demand ~ binomial(3, 0.5)
    stock' = max(stock + n - demand, 0)
    cost fee * (n > 0) + stock' / 2
    track lost = max(demand - stock - n, 0)
"""
ENDINGS = ["discount 0.2", "horizon 3", "objective average", "    if demand == 3: end"]


def answers(model):
    limited = mdpspec.solve(model.subject_to("lost", "<=", 0.3))
    found = [limited.value, limited.prices["lost"], *limited.stationary, *limited.trace(3).running]
    found += [
        mdpspec.solve(model, temperature=0.3).value,
        *mdpspec.solve_draws(model, 3).values[:, 0],
    ]
    if model.objective.average:
        return [*found, *limited.relative_values]
    return [*found, limited.distribution().cvar(0.2)] if model.objective.horizon else found


@pytest.mark.parametrize("ending", ENDINGS)
def test_shared_rows_change_no_answer(ending, monkeypatch):
    flat = mdpspec.loads(SHOP + ending)
    expected = answers(flat)
    for name in ("LEAST_TRANSITIONS", "LEAST_OUTCOMES", "LEAST_SAVING"):
        monkeypatch.setattr(staging, name, 0)
    shared = mdpspec.loads(SHOP + ending)
    assert flat.tables.sharing is None and shared.tables.sharing is not None
    assert answers(shared) == pytest.approx(expected, abs=1e-5)
