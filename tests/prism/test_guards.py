"""The bit vectors and the groups agree with evaluating each guard, however wide the variables."""

import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mdpspec.ir import builder as sc
from mdpspec.ir.evaluation import evaluate
from mdpspec.ir.nodes import INTEGER, Var
from mdpspec.lang.prism import guards

RANGES = [(0, 3), (-2, 1), (5, 900), (0, 10**6), (-(2**31), 2**31), (-(10**6), -(10**5))]
NUMBERS = [-(10**5), -32769, -32768, -1, 0, 1, 5, 300, 900, 32767, 32768, 65535, 65536, 10**6]


@st.composite
def conditions(draw, values, depth=3):
    if not depth or draw(st.booleans()):
        others = st.sampled_from([*values, *map(sc.constant, NUMBERS)])
        sides = draw(st.permutations([draw(st.sampled_from(values)), draw(others)]))
        return sc.compare(draw(st.sampled_from(["==", "!=", "<", "<="])), *sides)
    joined = draw(st.sampled_from([sc.both, sc.either]))(
        *(draw(conditions(values, depth - 1)) for _ in range(2))
    )
    return sc.negation(joined) if draw(st.booleans()) else joined


@given(st.data())
def test_words_groups_and_ranges(data):
    ranges = {Var(name, INTEGER, "state"): data.draw(st.sampled_from(RANGES)) for name in "xy"}
    values = [sc.add(sc.read(v, None, (0, b - a)), sc.constant(a)) for v, (a, b) in ranges.items()]
    near = np.add.outer(NUMBERS, [-1, 0, 1]).ravel()
    axes = [np.unique(near.clip(low, high)) - low for low, high in ranges.values()]
    states = dict(zip(ranges, np.array(list(itertools.product(*axes))).T, strict=True))

    tests = data.draw(st.lists(conditions(values), min_size=1, max_size=12))
    truth = np.array([evaluate(each, states) for each in tests], bool)
    analysis = guards.Guards()
    covers = [analysis.cover(each) for each in tests]
    for word in guards.words(covers):
        for place, bits in word.bits.items():
            assert ((evaluate(word.holding, states) & bits != 0) == truth[place]).all()
    groups = np.array(guards.exclusive_groups(covers))
    assert all(truth[groups == group].sum(axis=0).max() <= 1 for group in set(groups))
    for test, holds in zip(tests, truth, strict=True):
        for var, (low, high) in guards.implied_ranges(test).items():
            assert ((low <= states[var]) & (states[var] <= high))[holds].all()


def test_guards_on_a_wide_variable_are_found_to_exclude_each_other():
    wide, analysis = sc.read(Var("x", INTEGER, "state"), None, (0, 10**9)), guards.Guards()
    tests = [sc.compare(op, wide, sc.constant(k)) for op, k in (("==", 0), ("==", 7), (">", 9))]
    assert guards.exclusive_groups(list(map(analysis.cover, tests))) == [0, 0, 0]
