"""Short ways to ask what a spec comes to."""

from textwrap import dedent

import mdpspec


def load(text, /, **params):
    return mdpspec.loads(dedent(text), **params)


def value(text, /, **params):
    return mdpspec.solve(load(text, **params)).value


def paid(expression, declarations=""):
    """The expected reward of one step that pays the expression."""
    return mean_reward(f"reward {expression}", declarations)


def mean_reward(statements, declarations=""):
    block = "".join(f"    {line}\n" for line in dedent(statements).splitlines())
    model = mdpspec.loads(f"{dedent(declarations)}\naction go:\n{block}")
    return sum(each.probability * each.reward for each in model.outcomes(first(model), "go"))


def first(model):
    return int(model.start.argmax())


def starts(model):
    return {tuple(state): p for state, p in zip(model.states, model.start, strict=True) if p}


def following(model, action, state=None):
    """The probability of each next state, by default from the likeliest start."""
    outcomes = model.outcomes(first(model) if state is None else state, action)
    return {tuple(model.states[each.next_state]): each.probability for each in outcomes}
