"""NumPy written for one model each, which takes every expectation once: structured.py NAME.

Prints the start's value. Discounted problems get modified policy iteration, with a span bound.
"""

import sys

import numpy as np
from scipy import special


def poisson(means, top):
    """A row for each mean, with the tail from `top` on in the last column."""
    counts, means = np.arange(top + 1), np.asarray(means, float)[:, None]
    table = np.exp(special.xlogy(counts, means) - means - special.gammaln(counts + 1))
    table[:, -1] = special.pdtrc(top - 1, means[:, 0])
    return table


def shifted(chances, top):
    """From each level, the law of min(level + count, top); `chances` is one row or one for each."""
    levels = np.arange(top + 1)
    matrix = np.zeros((top + 1, top + 1))
    reached = np.minimum(levels[:, None] + np.arange(chances.shape[1]), top)
    np.add.at(matrix, (levels[:, None], reached), chances)
    return matrix


def optimum(rewards, post, expect, discount, shape):
    """`rewards` and `post` are states x actions; `post` indexes what `expect` makes of values."""
    values, states = np.zeros(len(rewards)), np.arange(len(rewards))
    scale = discount / (1 - discount)
    while True:
        q = rewards + discount * expect(values.reshape(shape)).ravel()[post]
        policy = q.argmax(axis=1)
        paid, there, change = (
            rewards[states, policy],
            post[states, policy],
            q[states, policy] - values,
        )
        values += change
        if np.ptp(change) * scale < 2e-6:
            return (values + scale * (change.min() + change.max()) / 2).reshape(shape)
        for _ in range(30):
            values = paid + discount * expect(values.reshape(shape)).ravel()[there]


def hydro():
    shape, prices = (401, 3, 41), np.arange(41)
    inflow = np.array([shifted(row[None], 400) for row in poisson([4, 10, 22], 120)])
    outlook = np.array([[0.8, 0.2, 0], [0.15, 0.7, 0.15], [0, 0.35, 0.65]])
    edges = np.r_[-np.inf, prices[:-1] + 0.5, np.inf]
    drift = np.diff(special.ndtr((edges - (2 + 0.9 * prices)[:, None]) / 3))
    water, weather, price = (each.reshape(-1, 1) for each in np.indices(shape))
    n = np.arange(61)
    rewards = np.where(n <= water, (10 + price) * n * (0.6 + water / 1000) / 100, -np.inf)
    post = (weather * 401 + np.maximum(water - n, 0)) * 41 + price

    def expect(values):
        return inflow @ np.tensordot(outlook, values @ drift.T, (1, 1))

    return optimum(rewards, post, expect, 0.995, shape)[200, 1, 20]


def fishery():
    shape, n, total = (151, 151), np.arange(151), np.arange(301)[:, None]
    recruits = poisson(3 * n / (1 + n / 30), 150)
    survivors = -np.diff(special.bdtrc(np.minimum(n - 1, total), total, 0.7), append=0)
    young, adults = (each.reshape(-1, 1) for each in np.indices(shape))
    spawners = np.maximum(adults - n, 0)
    rewards = np.where(n <= adults, n - 8 * np.log((adults + 1) / (spawners + 1)), -np.inf)
    post = spawners * 301 + young + spawners
    return optimum(rewards, post, lambda v: recruits @ v @ survivors.T, 0.97, shape)[40, 60]


def turbines():
    shape, levels = (12,) * 5, np.arange(12)
    aging = shifted(poisson(0.3 + levels / 20, 11), 11)
    wear = np.indices(shape).reshape(5, -1, 1) * (np.arange(5)[:, None, None] != np.arange(6))
    costs = np.where(wear == 11, 10, np.arange(1, 6)[:, None, None] * wear / 20).sum(axis=0)

    def expect(values):
        for _ in range(5):
            values = values.reshape(12, -1).T @ aging.T
        return values

    rewards, post = -costs - 6 * (np.arange(6) < 5), np.ravel_multi_index(wear, shape)
    return -optimum(rewards, post, expect, 0.98, shape).flat[0]


def clinic():
    waiting, n, arrivals = np.arange(121), np.arange(16), poisson([18], 100)[0]
    present = waiting[:, None] + np.arange(101)
    seen = np.minimum(present, 3 * n[:, None, None])
    moves, left = np.zeros((16, 121, 121)), np.minimum(present - seen, 120)
    np.add.at(moves, (n[:, None, None], waiting[:, None], left), arrivals)
    served, changing = seen @ arrivals, 0.5 * np.abs(n[:, None] - n)[:, :, None]
    values = np.zeros((16, 121))  # By staff, and those waiting.
    for hour in reversed(range(2160)):
        wage, fee = 2 + (hour % 24 < 7) + 1.5 * (hour % 168 >= 120), 1 + 0.2 * (hour // 720)
        ahead = (moves @ values[:, :, None])[:, :, 0] + fee * served - wage * n[:, None]
        values = (ahead - changing).max(axis=1) - 0.1 * waiting
    return values[5, 0]


if __name__ == "__main__":
    print(globals()[sys.argv[1]]())
