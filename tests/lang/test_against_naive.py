"""Random specs mean the same to the compiler, at both speeds, as to a naive evaluator."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lang import naive
from lang.random_specs import random_spec, specs
from scipy import stats

import mdpspec
from mdpspec.build.runner import Runner
from mdpspec.codegen import memory

FAULT = "fault"


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except naive.Fault:
        return FAULT


def assert_same(found, paths):
    """Both give, for each next state, its probability and its mean figures."""
    wanted = naive.merged(paths)
    largest = max(abs(figure) for path in paths for figure in path[2:])
    assert found.keys() == wanted.keys()
    for target, (probability, *figures) in found.items():
        assert probability == pytest.approx(wanted[target][0], rel=1e-9)
        if largest < 1e300:
            means = wanted[target][1 : 1 + len(figures)]
            assert figures == pytest.approx(means, rel=1e-9, abs=1e-9 * (1 + largest))


def assert_steps_agree(spec, model):
    """Every action in every combination of values, so that one fault hides nothing else."""
    runner = Runner(model.code)
    assert list(model.actions) == [action.name for action in spec.actions]
    for state in spec.states():
        for number, action in enumerate(spec.actions):
            paths = attempt(spec.paths, state, action)
            status, moved, ended = runner.outcomes(
                memory.STEP, model.space.positions(state), number
            )
            outcome = FAULT if status < 0 else None if status == memory.REJECTED else list
            assert outcome == (paths and (paths if paths == FAULT else list)), (state, action.name)
            if outcome is list:
                targets = [*map(model.space.state, moved.positions), *[None] * len(ended.figures)]
                rows = [
                    (p, *figures)
                    for each in (moved, ended)
                    for p, figures, *_ in zip(*each, strict=True)
                ]
                assert_same(dict(zip(targets, rows, strict=True)), paths)
            runner.renew()


def naive_model(spec):
    """The paths of each choice of each reachable state."""
    waiting = [state for state in spec.states() if not spec.is_terminal(state)]
    naive.require(waiting)
    found = {}
    while waiting:
        if (state := waiting.pop()) is not None and state not in found:
            actions = [] if spec.is_terminal(state) else spec.actions
            choices = {action.name: spec.paths(state, action) for action in actions}
            found[state] = {name: paths for name, paths in choices.items() if paths}
            waiting += [path[1] for paths in found[state].values() for path in paths]
    return found


def is_huge(wanted):
    paths = (path for choices in wanted.values() for paths in choices.values() for path in paths)
    return not all(abs(figure) < 1e300 for path in paths for figure in path[2:])


def assert_models_agree(spec, model):
    wanted = attempt(naive_model, spec)
    if wanted == FAULT:
        with pytest.raises(mdpspec.SpecError):
            len(model.states)
    elif not is_huge(wanted):
        assert list(model.states) == [state for state in spec.states() if state in wanted]
        for state, choices in wanted.items():
            assert [model.actions[action] for action in model.offered(state)] == list(choices)
            for action, paths in choices.items():
                assert_same(outcomes(model, state, action), paths)


def outcomes(model, state, action):
    found = {}
    for probability, target, reward, done in model.outcomes(state, action):
        has_ended = done and not model.is_terminal(target)
        found[None if has_ended else model.states[target]] = probability, reward
    return found


def compiled(spec):
    model = mdpspec.loads(spec.text)
    Runner(model.code).outgrown()
    assert Runner(model.code).is_compiled
    return model


@given(specs())
def test_interpreted_steps_and_models(spec):
    model = mdpspec.loads(spec.text)
    assert_steps_agree(spec, model)
    assert_models_agree(spec, model)


@pytest.mark.parametrize("seed", range(48))
def test_compiled_steps_and_models(seed):
    spec = random_spec(random.Random(seed), risk=0.1 * (seed % 2))
    model = compiled(spec)
    assert_steps_agree(spec, model)
    assert_models_agree(spec, model)


def rounded(target, reward, figure=0.0):
    return target, float(f"{reward:.6e}"), float(f"{figure:.6e}")


def law_of(paths):
    law = Counter()
    for probability, *outcome in paths:
        law[rounded(*outcome)] += probability
    return law


@given(specs(risks=[0, 0.03]), st.integers(0, 2**32))
def test_samples_fit_the_paths(spec, seed):
    model, rng, count = mdpspec.loads(spec.text), np.random.default_rng(seed), 200
    state, number = spec.states()[seed % len(spec.states())], seed % len(spec.actions)
    paths = attempt(spec.paths, state, spec.actions[number])
    if paths in (FAULT, None):
        return
    sampler, law, seen = model.sampler(), law_of(paths), Counter()
    for _ in range(count):
        sampler.place(model.space.positions(state))
        figures, has_ended = sampler.step(number, rng)
        seen[rounded(None if has_ended else model.space.state(sampler.positions), *figures)] += 1
    assert seen.keys() <= law.keys()
    for outcome, probability in law.items():
        low, high = stats.binom.interval(1 - 1e-8, count, min(probability, 1))
        assert low <= seen[outcome] <= high


@given(specs(risks=[0]))
def test_tabulated_draws_keep_every_reward_apart(spec):
    wanted = attempt(naive_model, spec)
    if wanted == FAULT or is_huge(wanted):
        return
    model = mdpspec.loads(spec.text)
    draws, targets = model.draws, [*model.states, None]
    for state, choices in wanted.items():
        for action, paths in choices.items():
            choice = model.choice(state, action)
            rows = range(draws.first_outcome[choice], draws.first_outcome[choice + 1])
            found = [
                (draws.probability[r], targets[draws.target[r]], *draws.figures[r]) for r in rows
            ]
            assert law_of(found) == pytest.approx(law_of(paths))
