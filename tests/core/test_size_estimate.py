"""A model far past a limit is refused on a sample of its states, and one within it never is."""

import math
import re

import pytest

import mdpspec
from mdpspec.build import exploration, size_estimate

QUEUES = """
state queue[range({count})]: 0..{capacity} = 0
action serve(k: range({count})):
    lane ~ uniform(range({count}))
    chance:
        0.3: queue'[lane] = min(queue[lane] + 1, {capacity})
        else: queue'[k] = max(queue[k] - 1, 0)
"""
PUZZLE = """
state tile[range({cells})]: range({cells})
state hole: range({cells}) = 0
start:
    for i in range({cells}): tile[i] = i
def fits(hole, d) = abs(d) > 1 or (hole + d) // {side} == hole // {side}
action slide(d: {{-{side}, -1, 1, {side}}}) when 0 <= hole + d < {cells} and fits(hole, d):
    tile'[hole] = tile[hole + d]
    tile'[hole + d] = 0
    hole' = hole + d
"""
# Each with its number of states.
VAST = [
    (QUEUES.format(count=6, capacity=99), 100**6),
    (PUZZLE.format(side=4, cells=16), math.factorial(16) // 2),
]
MODEST = [
    (QUEUES.format(count=3, capacity=39), 40**3),
    (QUEUES.format(count=8, capacity=3), 4**8),
    (PUZZLE.format(side=3, cells=9), math.factorial(9) // 2),
]


@pytest.fixture(autouse=True)
def _early_and_brief(monkeypatch):
    monkeypatch.setattr(exploration, "LONG_COUNT", 1)
    monkeypatch.setattr("mdpspec.build.runner.INTERPRETED_CALLS", 0)
    monkeypatch.setattr("mdpspec.build.runner.CALLS_AT_A_TIME", 100_000)
    monkeypatch.setattr(size_estimate, "CALLS_FOR_CAMPS", 1_000_000)
    monkeypatch.setattr(size_estimate, "CALLS_FOR_SAMPLE", 10_000_000)


@pytest.mark.parametrize(("spec", "states"), VAST, ids=["queues", "puzzle"])
def test_a_vast_model_is_refused_on_a_true_lower_bound(spec, states):
    with (
        mdpspec.raise_limits(states=10**6, transitions=2e9),
        pytest.raises(mdpspec.SpecError, match="a sample shows") as refused,
    ):
        len(mdpspec.loads(spec).states)
    shown = re.search(r"over ([\d,]+) states", str(refused.value))[1]
    assert 10**6 <= int(shown.replace(",", "")) <= states


@pytest.mark.parametrize(("spec", "states"), MODEST, ids=["three queues", "eight", "puzzle"])
def test_a_model_just_within_the_limits_is_not(spec, states):
    model = mdpspec.loads(spec)
    assert len(model.states) == states
    with mdpspec.raise_limits(states=states, transitions=len(model.tables.target)):
        size_estimate.refuse_if_vast(
            exploration.Search(model.code).runner, model.states.keys, "spec"
        )


def test_a_fault_that_a_walk_meets_is_left_to_the_search():
    spec = QUEUES.format(count=3, capacity=10**6) + "    reward 1 / (60 - queue[0])"
    with pytest.raises(mdpspec.SpecError, match=r"(?s)division by zero.*shortest path"):
        len(mdpspec.loads(spec).states)
