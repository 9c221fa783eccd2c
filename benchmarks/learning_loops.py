"""Agents written by hand in Numba, with no curves and no scoring.

Each loop is compiled for one rule and one problem. Both are constants in it, so the branches of the
other rules leave no code. As in mdpspec, ties are broken by lot.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy import random

ALPHA, EPSILON, GAMMA, LIMIT = 0.1, 0.1, 0.95, 200
RULES = "q-learning", "expected-sarsa", "double-q", "sarsa-lambda", "monte-carlo", "dyna-q"
RULES += "differential-q", "random"
BANDITS = "epsilon-greedy", "softmax", "ucb1", "kl-ucb", "thompson-bernoulli", "thompson-gaussian"
BANDITS += "gradient", "exp3"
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


def learner(name, problem):
    """A function of the number of steps."""
    states, count, start, step = problem
    plain, expects, doubles, traces, sums, plans, averages, is_random = (
        name == each for each in RULES
    )
    intends, follows = traces or name == "sarsa", name == "policy"

    @njit
    def learn(steps):
        q = np.zeros((1 if follows or is_random else states, count))
        other = np.zeros(q.shape if doubles or traces or sums else (1, 1))
        mean = np.zeros(q.shape) if doubles else q
        seen = np.zeros(q.shape if plans else (1, 1), np.int64)
        past = np.empty((*seen.shape, 32, 2))
        path, paid = np.zeros((max(LIMIT, seen.size), 2), np.int64), np.zeros(LIMIT)
        policy = random.randint(0, count, states if follows else 1).astype(np.int32)
        state, time, size, intended, gain, total = start(), 0, 0, -1, 0.0, 0.0
        for _ in range(steps):
            if follows or is_random:
                action = policy[state] if follows else int(random.random() * count)
            else:
                action = intended if intended >= 0 else epsilon_greedy(mean, state, count)
            after, reward, done = step(state, action)
            time, total, ahead = time + 1, total + reward, 0.0 if done else GAMMA
            over, target = done or time == LIMIT, reward
            if plain or plans:
                target += ahead * highest(q, after, count)
            elif intends:
                intended = epsilon_greedy(q, after, count)
                target += ahead * q[after, intended]
            elif expects:
                summed = 0.0
                for each in range(count):
                    summed += q[after, each]
                top = highest(q, after, count)
                target += ahead * ((1 - EPSILON) * top + EPSILON * summed / count)
            elif averages:
                target += highest(q, after, count) - gain
                gain += 0.1 * ALPHA * (target - q[state, action])
            if doubles:
                if random.random() < 0.5:
                    target += ahead * other[after, greedy(q, after, count)]
                    q[state, action] += ALPHA * (target - q[state, action])
                else:
                    target += ahead * q[after, greedy(other, after, count)]
                    other[state, action] += ALPHA * (target - other[state, action])
                mean[state, action] = q[state, action] + other[state, action]
            elif traces:
                if other[state, action] == 0:
                    path[size, 0], path[size, 1], size = state, action, size + 1
                other[state, action], change = 1.0, ALPHA * (target - q[state, action])
                kept = 0
                for at in range(size):
                    s, a = path[at, 0], path[at, 1]
                    q[s, a] += change * other[s, a]
                    other[s, a] *= 0.0 if over or other[s, a] < 1e-6 else 0.9 * GAMMA
                    path[kept, 0], path[kept, 1] = s, a
                    kept += other[s, a] > 0
                size = kept
            elif sums:
                path[time - 1, 0], path[time - 1, 1], paid[time - 1] = state, action, reward
                other[state, action] += 1
                outcome = 0.0
                for at in range(time - 1 if over else -1, -1, -1):
                    s, a, outcome = path[at, 0], path[at, 1], paid[at] + GAMMA * outcome
                    other[s, a] -= 1
                    if other[s, a] == 0:
                        q[s, a] += ALPHA * (outcome - q[s, a])
            elif not (follows or is_random):
                q[state, action] += ALPHA * (target - q[state, action])
            if plans:
                if seen[state, action] == 0:
                    path[size, 0], path[size, 1], size = state, action, size + 1
                slot = seen[state, action] % 32
                past[state, action, slot, 0] = reward
                past[state, action, slot, 1] = -1 if done else after
                seen[state, action] += 1
                for _ in range(10):
                    at = int(random.random() * size)
                    s, a = path[at, 0], path[at, 1]
                    slot = int(random.random() * min(seen[s, a], 32))
                    target, there = past[s, a, slot, 0], int(past[s, a, slot, 1])
                    target += GAMMA * highest(q, there, count) if there >= 0 else 0.0
                    q[s, a] += ALPHA * (target - q[s, a])
            state = after
            if over:
                state, time, intended = start(), 0, -1
        return total

    return learn


@inlined
def soften(values, temperature, chances):
    top, total = highest(values, 0, len(chances)), 0.0
    for arm in range(len(chances)):
        chances[arm] = np.exp((values[0, arm] - top) / temperature)
        total += chances[arm]
    for arm in range(len(chances)):
        chances[arm] /= total


@inlined
def by_chance(chances):
    point, arm = random.random() - chances[0], 0
    while point >= 0 and arm < len(chances) - 1:
        arm += 1
        point -= chances[arm]
    return arm


@njit
def kl_bound(mean, slack):
    """Newton's method, from above."""
    if mean <= 0 or mean >= 1:
        return 1 - (1 - mean) * np.exp(-slack)
    entropy = -mean * np.log(mean) - (1 - mean) * np.log(1 - mean)
    q, excess = min(mean + np.sqrt(slack / 2), 1 - np.exp(-(slack + entropy) / (1 - mean))), slack
    while excess > 1e-7 * slack and mean < q < 1:
        excess = -entropy - mean * np.log(q) - (1 - mean) * np.log(1 - q) - slack
        q -= excess * q * (1 - q) / (q - mean)
    return q


def bandit(name, testbed=False):
    """A function of the arms' chances, the pulls and the runs. A testbed draws normal means."""
    explores, softens, ucb, kl, beta, normal, climbs, weighs = (name == each for each in BANDITS)

    @njit
    def play(truth, pulls, runs):
        count, total = len(truth), 0.0
        for _ in range(runs):
            arms = random.standard_normal(count) if testbed else truth
            values, scores = np.zeros((1, count)), np.zeros((1, count))
            tries, chances, earned = np.zeros(count), np.zeros(count), 0.0
            for pull in range(pulls):
                if explores:
                    arm = epsilon_greedy(values, 0, count)
                elif softens or climbs or weighs:
                    soften(values, 0.1 if softens else 1.0, chances)
                    mixes = weighs and random.random() < EPSILON
                    arm = int(random.random() * count) if mixes else by_chance(chances)
                elif pull < count and not beta:
                    arm = pull
                else:
                    growth = np.log(pull + 1)
                    for other in range(count):
                        mean, n = values[0, other], tries[other]
                        if ucb:
                            scores[0, other] = mean + np.sqrt(2 * growth / n)
                        elif kl:
                            scores[0, other] = kl_bound(mean, growth / n)
                        elif beta:
                            scores[0, other] = random.beta(1 + mean * n, 1 + n - mean * n)
                        else:
                            scores[0, other] = mean + 0.5 * random.standard_normal() / np.sqrt(n)
                    arm = greedy(scores, 0, count)
                if testbed:
                    reward = arms[arm] + random.standard_normal()
                else:
                    reward = 1.0 if random.random() < arms[arm] else 0.0
                tries[arm] += 1
                if climbs:
                    push = ALPHA * (reward - earned / max(pull, 1))
                    for other in range(count):
                        values[0, other] -= push * chances[other]
                    values[0, arm] += push
                elif weighs:
                    chance = (1 - EPSILON) * chances[arm] + EPSILON / count
                    values[0, arm] += EPSILON / count * reward / chance
                else:
                    values[0, arm] += (reward - values[0, arm]) / tries[arm]
                earned += reward
            total += earned
        return total

    return play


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
