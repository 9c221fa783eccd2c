"""Runs give the same figures whether their draws of `param ~` are taken in batches or alone."""

import numpy as np
import pytest
from support import SPECS

import mdpspec
from mdpspec.experiment import context, jobs

FIGURES = "mean_return", "mean_steps", "regret", "policy_value", "policy_return", "optimal_value"
COINS = """
param p ~ [uniform_real(0, 1) for i in range(3)]
arm coin(i: range(3)): reward ~ bernoulli(p[i])
"""
# Which states there are, which are terminal and which actions they offer all depend on the draw.
CORRIDOR = """
param length ~ uniform([2, 3, 4])
param slip ~ uniform([0, 0.2, 0.5])
param toll ~ normal(1, 0.2)
state x: 0..4
start:
    x ~ uniform([0, 1])
action go:
    slips ~ bernoulli(slip)
    x' = x if slips else min(x + 1, 4)
    cost toll
    track slipped = slips
    if x' == length: end
action back when x > 0:
    x' = x - 1
    cost 2
policy onward = go
"""
# Under the average, a draw may leave a loop that gains less than the best.
LOOPS = """
param pay ~ normal(1, 1)
state far: bool = false
action stay: reward 1 if far else pay
action leave: far' = true
objective average
"""
UNBOUNDED = "param pay ~ normal(-1, 1)\nstate x: 0..1 = 0\naction stay: reward pay\naction go: end"
LEARNERS = ["q-learning", "double-q", "sarsa-lambda", "monte-carlo", "dyna-q"]
BANDITS = ["epsilon-greedy", "ucb1", "kl-ucb", "thompson", "gradient", "exp3", "optimal", "random"]
CASES = {
    "testbed": ((SPECS / "ten_armed_testbed.mdp").read_text(), ["epsilon-greedy", "q-learning"]),
    "coins": (COINS + "horizon 20", BANDITS),
    "drifting": (COINS.replace("p[i]", "p[(i + time) % 3]") + "horizon 6", ["ucb1", "sarsa"]),
    "scaled": (COINS.replace("~ bernoulli(p[i])", "p[i]") + "horizon 20", ["exp3"]),
    "total": (CORRIDOR + "time_limit 6", [*LEARNERS, "optimal", "onward", "random"]),
    "horizon": (CORRIDOR + "horizon 4\nfinal cost toll * x", ["sarsa", "optimal", "onward"]),
    "discount": (CORRIDOR + "discount 0.9\nstates all", ["expected-sarsa"]),
    "average": (LOOPS, ["differential-q", "optimal", "random"]),
    "unbounded": (UNBOUNDED + "\ntime_limit 5", ["random"]),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES)
def test_a_batch_changes_no_figure(case, monkeypatch):
    def results():
        model = mdpspec.loads(text)
        return mdpspec.compare(model, agents, steps=30, runs=9, checkpoints=2, seed=1, workers=1)

    def for_runs(self, seed, runs):
        found = plain(self, seed, runs)
        sizes.append(found.draws)
        return found

    (text, agents), plain, sizes = CASES[case], context.Context.for_runs, []
    monkeypatch.setattr(context.Context, "for_runs", for_runs)
    monkeypatch.setattr(jobs, "FEWEST_BATCHES", 2)
    together = results()
    assert max(sizes) > 1 or case in ("scaled", "unbounded")
    monkeypatch.setattr(context, "BATCH_TRANSITIONS", 0)
    for ours, theirs in zip(together, results(), strict=True):
        for name in FIGURES:
            assert getattr(ours, name) == pytest.approx(getattr(theirs, name), abs=1e-5), name
        assert ours.curves.keys() == theirs.curves.keys()
        for name, curve in theirs.curves.items():
            np.testing.assert_allclose(ours.curves[name], curve, atol=1e-5, err_msg=name)


def test_a_fault_in_a_later_draw_is_told_in_the_terms_of_the_spec():
    text = "param p ~ uniform_real(0, 1.1)\nstate x: 0..1 = 0\naction go: x' ~ binomial(1, p)"
    model = mdpspec.loads(text + "\ndiscount 0.5")
    assert mdpspec.run(model, steps=1, seed=1).steps == 1
    with pytest.raises(mdpspec.SpecError, match="x=0") as caught:
        mdpspec.run(model, steps=1, runs=200, seed=1)
    assert "(draw)" not in str(caught.value)
