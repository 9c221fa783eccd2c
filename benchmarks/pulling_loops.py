"""Bandit agents written by hand in Numba, with no curves and no scoring."""

import numpy as np
from learning_loops import ALPHA, EPSILON, epsilon_greedy, greedy, highest, inlined
from numba import njit
from numpy import random

AGENTS = "epsilon-greedy", "softmax", "ucb1", "kl-ucb", "thompson-bernoulli", "thompson-gaussian"
AGENTS += "gradient", "exp3"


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


# The score of an arm with this mean and this many tries; `growth` is the logarithm of the pulls.
SCORES = {
    "ucb1": lambda mean, n, growth, rng: mean + np.sqrt(2 * growth / n),
    "kl-ucb": lambda mean, n, growth, rng: kl_bound(mean, growth / n),
    "thompson-bernoulli": lambda mean, n, growth, rng: random.beta(1 + mean * n, 1 + n - mean * n),
    "thompson-gaussian": lambda mean, n, growth, rng: mean + rng.standard_normal() / np.sqrt(4 * n),
}


def bandit(name, testbed=False):
    """A function of the arms' chances, the pulls and the runs. A testbed draws normal means."""
    explores, climbs, weighs = (name == each for each in ("epsilon-greedy", "gradient", "exp3"))
    is_scored, temperature = name in SCORES, 0.1 if name == "softmax" else 1.0
    score = inlined(SCORES.get(name, SCORES["ucb1"]))

    @njit
    def play(truth, pulls, runs, rng):
        count, total = len(truth), 0.0
        for _ in range(runs):
            arms = rng.standard_normal(count) if testbed else truth
            values, scores = np.zeros((1, count)), np.zeros((1, count))
            tries, chances, earned = np.zeros(count), np.zeros(count), 0.0
            for pull in range(pulls):
                if explores:
                    arm = epsilon_greedy(values, 0, count)
                elif not is_scored:
                    soften(values, temperature, chances)
                    mixes = weighs and random.random() < EPSILON
                    arm = int(random.random() * count) if mixes else by_chance(chances)
                elif pull < count:
                    arm = pull
                else:
                    growth = np.log(pull)
                    for other in range(count):
                        scores[0, other] = score(values[0, other], tries[other], growth, rng)
                    arm = greedy(scores, 0, count)
                chance = arms[arm]
                reward = chance + rng.standard_normal() if testbed else random.random() < chance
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
