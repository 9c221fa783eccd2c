"""Agents written by hand in Numba, with no curves and no scoring.

Each loop is compiled for one rule and one problem. As in mdpspec, ties are broken by lot.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy import random

ALPHA, EPSILON, GAMMA, LIMIT = 0.1, 0.1, 0.95, 200
inlined = njit(forceinline=True, _nrt=False)  # Counting references would slow the loops.


class Problem(NamedTuple):
    states: int
    actions: int
    start: Any  # () -> state
    step: Any  # (state, action) -> state, reward, terminated


def taxi(following, rewards, done, starts):
    def step(state, action):
        return following[state, action], rewards[state, action], done[state, action]

    return Problem(500, 6, inlined(lambda: starts[random.randint(len(starts))]), inlined(step))


def reservoirs(size):
    def step(state, action):
        upper, lower, top = state // size, state % size, action // 2
        passed, sold = min(2 * top, upper), min(2 * (action % 2), lower)
        reward = sold * lower / size - 0.1 * top
        upper = min(upper - passed + int(3 * random.random()), size - 1)
        return upper * size + min(lower - sold + passed, size - 1), reward, False

    return Problem(size**2, 4, inlined(lambda: random.randint(size**2)), inlined(step))


def fares():
    def step(state, fare):
        if random.random() < 1 - fare / 2000:
            return (state - 1 if state else 49), fare / 2000, False
        return state, 0.0, False

    return Problem(50, 2000, inlined(lambda: 49), inlined(step))


@inlined
def highest(q, state, count):
    best = q[state, 0]
    for other in range(1, count):
        best = max(best, q[state, other])
    return best


@inlined
def greedy(q, state, count):
    best, chosen, ties = q[state, 0], 0, 1
    for other in range(1, count):
        if q[state, other] > best:
            best, chosen, ties = q[state, other], other, 0
        ties += q[state, other] == best
    skipped = int(random.random() * ties) if ties > 1 else 0
    while skipped:
        chosen += 1
        skipped -= q[state, chosen] == best
    return chosen


@inlined
def epsilon_greedy(q, state, count):
    return int(random.random() * count) if random.random() < EPSILON else greedy(q, state, count)


class Memory(NamedTuple):
    q: Any
    one: Any  # Further tables of the same shape,
    two: Any
    past: Any  # a rule's recollections,
    path: Any  # its list of states and actions,
    size: Any  # and one number, such as the length of that list.


# A rule is shown a step, in which `ahead` is the discount or 0, and gives the next action or -1.
@inlined
def q_learning(m, count, state, action, reward, after, ahead, over):
    m.q[state, action] += ALPHA * (reward + ahead * highest(m.q, after, count) - m.q[state, action])
    return -1


@inlined
def sarsa(m, count, state, action, reward, after, ahead, over):
    intended = epsilon_greedy(m.q, after, count)
    m.q[state, action] += ALPHA * (reward + ahead * m.q[after, intended] - m.q[state, action])
    return intended


@inlined
def expected_sarsa(m, count, state, action, reward, after, ahead, over):
    summed = 0.0
    for each in range(count):
        summed += m.q[after, each]
    worth = (1 - EPSILON) * highest(m.q, after, count) + EPSILON * summed / count
    m.q[state, action] += ALPHA * (reward + ahead * worth - m.q[state, action])
    return -1


@inlined
def double_q(m, count, state, action, reward, after, ahead, over):
    picker, judge = (m.one, m.two) if random.random() < 0.5 else (m.two, m.one)
    target = reward + ahead * judge[after, greedy(picker, after, count)]
    picker[state, action] += ALPHA * (target - picker[state, action])
    m.q[state, action] = picker[state, action] + judge[state, action]
    return -1


@inlined
def enlist(m, state, action):
    at = int(m.size[0])
    m.path[at, 0], m.path[at, 1], m.size[0] = state, action, at + 1


@inlined
def sarsa_lambda(m, count, state, action, reward, after, ahead, over):
    intended, kept = epsilon_greedy(m.q, after, count), 0
    change = ALPHA * (reward + ahead * m.q[after, intended] - m.q[state, action])
    if m.one[state, action] == 0:
        enlist(m, state, action)
    m.one[state, action] = 1.0
    for at in range(int(m.size[0])):
        s, a = m.path[at, 0], m.path[at, 1]
        m.q[s, a] += change * m.one[s, a]
        m.one[s, a] *= 0.0 if over or m.one[s, a] < 1e-6 else 0.9 * GAMMA
        m.path[kept, 0], m.path[kept, 1] = s, a
        kept += m.one[s, a] > 0
    m.size[0] = kept
    return intended


@inlined
def monte_carlo(m, count, state, action, reward, after, ahead, over):
    m.past[int(m.size[0]), 0, 0] = reward
    m.one[state, action] += 1
    enlist(m, state, action)
    if over:
        outcome = 0.0
        for at in range(int(m.size[0]) - 1, -1, -1):
            s, a, outcome = m.path[at, 0], m.path[at, 1], m.past[at, 0, 0] + GAMMA * outcome
            m.one[s, a] -= 1
            if m.one[s, a] == 0:
                m.q[s, a] += ALPHA * (outcome - m.q[s, a])
        m.size[0] = 0
    return -1


@inlined
def dyna_q(m, count, state, action, reward, after, ahead, over):
    seen = int(m.one[state, action])
    if not seen:
        m.two[state, action] = m.size[0]
        enlist(m, state, action)
    at = int(m.two[state, action])
    m.past[at, seen % 32, 0], m.past[at, seen % 32, 1] = reward, after
    m.one[state, action] += 1
    for _ in range(10):
        at = int(random.random() * m.size[0])
        s, a = m.path[at, 0], m.path[at, 1]
        slot = int(random.random() * min(m.one[s, a], 32))
        q_learning(m, count, s, a, m.past[at, slot, 0], int(m.past[at, slot, 1]), GAMMA, False)
    return q_learning(m, count, state, action, reward, after, ahead, over)


@inlined
def differential_q(m, count, state, action, reward, after, ahead, over):
    change = ALPHA * (reward - m.size[0] + highest(m.q, after, count) - m.q[state, action])
    m.q[state, action] += change
    m.size[0] += 0.1 * change
    return -1


RULES = {
    "q-learning": q_learning,
    "sarsa": sarsa,
    "expected-sarsa": expected_sarsa,
    "double-q": double_q,
    "sarsa-lambda": sarsa_lambda,
    "monte-carlo": monte_carlo,
    "dyna-q": dyna_q,
    "differential-q": differential_q,
}


def learner(name, problem):
    """A function of the number of steps."""
    (states, count, start, step), rule = problem, RULES[name]

    @njit
    def learn(m, steps):
        state, time, intended = start(), 0, -1
        for _ in range(steps):
            action = intended if intended >= 0 else epsilon_greedy(m.q, state, count)
            after, reward, done = step(state, action)
            over = done or time + 1 == LIMIT
            intended = rule(m, count, state, action, reward, after, 0.0 if done else GAMMA, over)
            state, time, intended = (start(), 0, -1) if over else (after, time + 1, intended)

    def afresh(steps):
        """Memory that a rule never writes costs nothing."""
        tables, pairs = np.zeros((3, states, count)), max(states * count, LIMIT)
        past, path = np.empty((pairs, 32, 2)), np.empty((pairs, 2), int)
        learn(Memory(*tables, past, path, np.zeros(1)), steps)

    return afresh


def follower(problem):
    """A function of a table of actions, empty to act at random, and of the number of steps."""
    _, count, start, step = problem

    @njit
    def follow(policy, steps):
        state, time, total = start(), 0, 0.0
        for _ in range(steps):
            action = policy[state] if len(policy) else int(random.random() * count)
            after, reward, done = step(state, action)
            state, time = (start(), 0) if done or time + 1 == LIMIT else (after, time + 1)
            total += reward
        return total

    return follow


@njit
def fleet(size, in_turn, steps):
    wear, total = np.zeros(size, np.int64), 0.0
    for step in range(steps):
        if step % LIMIT == 0:
            wear[:] = 0
        lorry = step % LIMIT % size if in_turn else int(random.random() * size)
        for other in range(size):
            total += 1 - wear[other] / 3
            if other == lorry:
                wear[other] = 0
            elif wear[other] < 3:
                wear[other] += random.random() < 0.1
    return total
