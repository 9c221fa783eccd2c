"""The Markov chain that a policy makes of a problem, and where it spends its time."""

from collections.abc import Iterator

import numpy as np

from mdpspec.arrays import Bools, Ints, Reals
from mdpspec.solvers import graphs
from mdpspec.solvers.horizon import Weights
from mdpspec.solvers.linear import visits_of
from mdpspec.solvers.problem import NO_DOUBT, Problem, offsets, selection
from mdpspec.solvers.ratios import UNIT
from mdpspec.solvers.sweeping import rows_of


def chain_of(problem: Problem, weights: Reals) -> tuple[Problem, Ints]:
    """A problem with one choice in each state that has weights, and one old choice for each."""
    used = np.flatnonzero(weights)
    counts = np.bincount(problem.owners()[used], minlength=problem.states)
    first = offsets(counts)
    taken = selection(problem, first, used, np.arange(problem.states + 1, dtype=np.uint32))
    if counts.max() <= 1:
        return taken, used
    acting, paid = counts > 0, weights[used] * taken.reward
    doubt = (2 * counts + 4) * UNIT * taken.over_choices(np.add, np.abs(paid))
    reward = taken.over_choices(np.add, paid)
    given = taken.over_choices(np.add, weights[used] * taken.doubt) if len(taken.doubt) else 0
    chain = Problem(
        offsets(acting),
        np.where(np.abs(reward) > doubt, reward, 0)[acting],  # Rewards that cancel do so exactly.
        taken.first_transition[np.append(first[:-1][acting], first[-1])],
        taken.target,
        taken.probability * taken.per_transition(weights[used]),
        problem.leak,
        np.where(np.abs(reward) > doubt, doubt + given, 0)[acting],
        problem.leak_doubt,
    )
    return chain, used[first[:-1][acting]]


def recurrent_classes(chain: Problem) -> tuple[Ints, Bools]:
    """A label for each state that is alike within a class, and the states that lie in one."""
    label, inside = graphs.end_components(chain, np.ones(len(chain.reward), np.bool_))
    return label[:-1], chain.over_choices(np.logical_or, inside)


def expected_visits(chain: Problem, start: Reals) -> Reals:
    """How often each state is visited; a visit at step t counts as discount ** t."""
    if chain.leak:
        return _visits(chain, chain.acting(), start)
    recurrent = recurrent_classes(chain)[1]
    visits = _visits(chain, chain.acting() & ~recurrent, start)
    return np.where(recurrent & graphs.reached_from(chain, start > 0), np.inf, visits)


def long_run_shares(chain: Problem, start: Reals) -> Reals:
    """The share of all steps that is spent in each state, for a chain that never ends."""
    label, recurrent = recurrent_classes(chain)
    entering = _visits(chain, chain.acting() & ~recurrent, start) * recurrent
    masses = np.bincount(label, entering)[label]
    # Discounted visits with a leak near 0 tend to the shares; each round multiplies the error by
    # about the leak times the time to mix.
    shares, slow = recurrent.astype(np.float64), chain._replace(leak=1e-12, doubt=NO_DOUBT)
    for _ in range(100):
        before, visits = shares, _visits(slow, recurrent, shares)
        shares = visits * masses / np.maximum(np.bincount(label, visits)[label], 1e-300)
        if np.abs(shares - before).sum() < 1e-12:
            break
    return shares


def distributions(problem: Problem, weights: Weights, start: Reals, steps: int) -> Iterator[Reals]:
    """The chance of being in each state at each step. Mass stops where nothing is chosen."""
    owners, chances = problem.owners(), start
    for step in range(steps):
        yield chances
        taken = problem.per_transition(chances[owners] * weights(range(step, step + 1))[0])
        arriving = np.bincount(problem.target, taken * problem.probability, problem.states + 1)
        chances = arriving[:-1].astype(np.float64)


def _visits(chain: Problem, moving: Bools, start: Reals) -> Reals:
    """Expected visits, if the chain stops in all states that are not `moving`."""
    policy = np.where(moving, chain.first_choice[:-1].view(np.int32), -1)
    rows = rows_of(chain, np.arange(chain.states), policy)
    return np.maximum(visits_of(rows, start) * np.where(moving, rows.stay, 1), 0)
