"""Small random MDPs, and their answers in exact fractions, found by trying every policy.

An MDP is a list of states; a state lists its choices; a choice is (reward, {target: probability}).
The target len(mdp) is the end. Nothing here shares code or method with the solvers.
"""

import itertools
import math
from fractions import Fraction

import numpy as np

from mdpspec.api.model import Model
from mdpspec.core.domains import Domain, Variable
from mdpspec.core.states import Space, States
from mdpspec.core.tables import Objective, Tables


def model_of(mdp, start=None, tracked=None, final=None, **objective):
    choices = [choice for state in mdp for choice in state]
    terminal = np.array([not state for state in mdp])
    tables = Tables(
        np.cumsum([0, *map(len, mdp)], dtype=np.int32),
        np.array([a for state in mdp for a in range(len(state))], np.int32),
        np.array([float(reward) for reward, _ in choices]),
        np.cumsum([0, *(len(row) for _, row in choices)], dtype=np.int32),
        np.array([target for _, row in choices for target in row], np.int32),
        np.array([float(p) for _, row in choices for p in row.values()]),
        None,
        terminal,
        ~terminal / (~terminal).sum() if start is None else np.eye(1, len(mdp), start)[0],
        None if final is None else np.array(final, float),
        tracked or {},
    )
    states = States(Space([Variable("s", Domain(range(len(mdp))))]), np.arange(len(mdp))[:, None])
    actions = [f"a{number}" for number in range(max(map(len, mdp)))]
    return Model(
        "test",
        Objective(**objective).with_discount(objective.get("discount", 1)),
        actions,
        states,
        tables,
    )


def random_mdp(random, ends=True, rare=False):
    count = random.randint(1, 4)
    rewards = random.choice(
        [(0, 0, 0, -1, 1), (-3, -2, -1), (0, 0, -1), (0, 0, 0, 2), range(-9, 4)]
    )
    unit = Fraction(random.choice([1, 1, 1000]), random.choice([1, 3, 10]))
    weights = [1, 1, 2, 7] + [Fraction(1, 10**7), Fraction(1, 10**12)] * rare

    def choice():
        targets = random.sample(range(count + ends), random.randint(1, min(3, count + ends)))
        shares = [Fraction(random.choice(weights)) for _ in targets]
        row = {target: share / sum(shares) for target, share in zip(targets, shares, strict=True)}
        return random.choice(rewards) * unit, row

    def is_terminal(state):
        return ends and state and random.random() < 0.1

    return [
        [] if is_terminal(state) else [choice() for _ in range(random.randint(1, 3))]
        for state in range(count)
    ]


def lingering_mdp(random, ends=True):
    """Most steps lead back and few lead on, so that episodes last up to 10^40 steps."""
    count = random.randint(3, 5)
    goal, rewards = random.randrange(count), random.choice([(1,), (1, -1), (-1, 0)])

    def choice(state):
        onward = Fraction(random.choice([1, 3]), 10 ** random.choice([1, 5, 9, 12]))
        back, ahead = random.randint(0, state), random.randint(state + 1, state + 2)
        ahead = min(ahead, count + 1) if ends else ahead % count
        reward = random.choice(rewards) * (
            onward if ahead == count else 0 if ends else state == goal
        )
        return reward, {back: 1 - onward, ahead: onward} if back != ahead else {back: Fraction(1)}

    states = [[choice(state) for _ in range(random.randint(1, 2))] for state in range(count)]
    return states + [[]] * ends


def linear(matrix, right):
    rows = [[*map(Fraction, row), Fraction(b)] for row, b in zip(matrix, right, strict=True)]
    for at in range(len(rows)):
        pivot = next(r for r in range(at, len(rows)) if rows[r][at])
        rows[at], rows[pivot] = rows[pivot], rows[at]
        rows[at] = [x / rows[at][at] for x in rows[at]]
        for r, row in enumerate(rows):
            if r != at and row[at]:
                rows[r] = [x - row[at] * y for x, y in zip(row, rows[at], strict=True)]
    return [row[-1] for row in rows]


def _reach(chain):
    reach = [{s, *(t for t in row if t < len(chain))} for s, (_, row) in enumerate(chain)]
    for _ in chain:
        reach = [set().union(*(reach[t] for t in near)) for near in reach]
    return reach


def classes(chain):
    """Each recurrent class with its gain."""
    reach, found = _reach(chain), {}
    for s, near in enumerate(reach):
        if s == min(near) and all(s in reach[t] and len(chain) not in chain[t][1] for t in near):
            members = sorted(near)
            balance = [[chain[u][1].get(t, 0) - (u == t) for u in members] for t in members[1:]]
            shares = linear([[1] * len(near), *balance], [1] + [0] * len(balance))
            found[tuple(members)] = sum(
                p * chain[t][0] for p, t in zip(shares, members, strict=True)
            )
    return found


def _values(chain, discount, fixed):
    states = range(len(chain))
    matrix = [
        [(s == t) - (s not in fixed) * discount * chain[s][1].get(t, 0) for t in states]
        for s in states
    ]
    return linear(matrix, [fixed.get(s, chain[s][0]) for s in states])


def chain_values(chain, discount=1, average=False):
    """None if some loop leaves the total undefined."""
    if discount < 1:
        return _values(chain, discount, {})
    gains = {s: gain for members, gain in classes(chain).items() for s in members}
    if average:
        return _values([(0, row) for _, row in chain], 1, gains)
    if any(gain >= 0 and chain[s][0] for s, gain in gains.items()):
        return None
    values = _values(chain, 1, dict.fromkeys(gains, 0))
    doomed = [any(gains.get(t, 0) < 0 for t in near) for near in _reach(chain)]
    return [-math.inf if lost else value for lost, value in zip(doomed, values, strict=True)]


def chain_of(mdp, policy):
    return [s[a] if s else (0, {len(mdp): 1}) for s, a in zip(mdp, policy, strict=True)]


def optimum(mdp, discount=1, average=False):
    policies = itertools.product(*(range(len(state) or 1) for state in mdp))
    values = [chain_values(chain_of(mdp, policy), discount, average) for policy in policies]
    return None if None in values else [max(each) for each in zip(*values, strict=True)]


def staged(mdp, horizon, discount, final, policy_at=None):
    """The values at each step."""
    steps = [list(final)]
    for step in reversed(range(horizon)):
        later = [*steps[0], 0]
        q = [
            [r + discount * sum(p * later[t] for t, p in row.items()) for r, row in s] for s in mdp
        ]
        if policy_at:
            q = [[each[a]] if each else [] for each, a in zip(q, policy_at(step), strict=True)]
        steps.insert(0, [max(each, default=0) for each in q])
    return steps


def within(found, truth, bound):
    return all(
        x == y if math.isinf(x) or math.isinf(y) else abs(Fraction(x) - y) <= bound
        for x, y in zip(map(float, found), truth, strict=True)
    )
