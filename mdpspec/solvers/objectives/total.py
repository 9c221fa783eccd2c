"""The undiscounted total reward, reduced to a problem that `bounds` can prove things about.

1. A set of states in which a policy can wander for ever at reward 0 becomes one state, which may
   also stop for 0. All its members have the same value.
2. Every loop that is left has a reward other than 0. If none of its rewards is positive, it loses.
   Otherwise its best average must be proven negative; if not, no total is defined.
3. So a policy that does not end loses without limit. States from which no policy ends with
   probability 1 are worth -inf; they are removed, with every choice that may lead to them.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpspec.solvers import bellman
from mdpspec.solvers.certificates.bounds import Search
from mdpspec.solvers.expansion import with_posts_as_states
from mdpspec.solvers.graph import reachability
from mdpspec.solvers.graph.digraphs import Reach
from mdpspec.solvers.objectives.transient import solve_transient
from mdpspec.solvers.problem import Answer, Problem, largest, merged, picked, restricted
from mdpspec.support.arrays import Bools, Ints, Reals
from mdpspec.support.floats import UNIT

# Makes the search for a problem; it may be given the backward search from the problem's endings.
Method = Callable[[Problem, Reach | None], Search]


class Loop(NamedTuple):
    choices: Ints
    gains: bool  # Otherwise its rewards average 0, as far as doubles can tell.


class UnboundedError(Exception):
    """A start can reach a loop that leaves the total undefined."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop


def solve_total(
    problem: Problem, starts: Bools, tolerance: float, method: Method, relax: bool = True
) -> Answer:
    """Where no start can reach an unbounded loop, the states that can are given the value nan."""
    if problem.is_shared:
        return _solve_shared(problem, starts, tolerance, method)
    finish = partial(solve_losing, tolerance=tolerance, method=method, relax=relax)
    if problem.reward.max(initial=-1) < 0:
        return finish(problem)
    label, inside = reachability.end_components(problem, problem.reward == 0)
    if not inside.any():
        return _solve_unfree(problem, starts, finish)
    from mdpspec.solvers.graph.quotient import merge_sets, unmerged

    # A little doubt about the pay for staying makes a way out that is as good the safer choice.
    doubt = min(tolerance, largest(problem.reward) or tolerance) / 1000
    merger = merge_sets(problem, label, inside, np.zeros(problem.states), doubt)
    try:
        answer = _solve_unfree(merger.problem, np.bincount(merger.label[:-1], starts) > 0, finish)
    except UnboundedError as found:
        choices = merger.origin[found.loop.choices]
        raise UnboundedError(found.loop._replace(choices=choices)) from None
    answer = answer._replace(unsure_loop=bool(len(problem.doubt) and problem.doubt[inside].any()))
    return unmerged(problem, inside, merger, answer, problem.first_best(inside * 1.0))


def _solve_shared(problem: Problem, starts: Bools, tolerance: float, method: Method) -> Answer:
    flat = with_posts_as_states(problem, "the total without a discount")
    try:
        answer = solve_total(
            flat, np.pad(starts, (0, flat.states - len(starts))), tolerance, method
        )
    except UnboundedError as found:
        choices = found.loop.choices[found.loop.choices < len(problem.reward)]
        raise UnboundedError(found.loop._replace(choices=choices)) from None
    values = np.append(answer.values[: problem.states], 0)
    return answer._replace(values=values, policy=answer.policy[: problem.states])


def _solve_unfree(problem: Problem, starts: Bools, finish: Callable[[Problem], Answer]) -> Answer:
    """Step 2."""
    if problem.reward.max(initial=0) <= 0:
        return finish(problem)
    label, inside = reachability.end_components(problem, np.ones(len(problem.reward), np.bool_))
    mixed = np.isin(label[:-1], label[problem.owners()[inside & (problem.reward > 0)]])
    unbounded = _unbounded(problem, starts, label, inside, mixed) if mixed.any() else mixed
    if not unbounded.any():
        return finish(problem)
    reach = reachability.reaching(problem, np.flatnonzero(unbounded))
    defined = reach.distance[:-1] < 0
    part, origin = restricted(problem, defined, np.ones_like(inside))
    return _widened(problem, defined, origin, finish(part), math.nan)


def _unbounded(problem: Problem, starts: Bools, label: Ints, inside: Bools, mixed: Bools) -> Bools:
    """The states of the end components that cannot be proven to lose."""
    from mdpspec.solvers.objectives.average import gains_of
    from mdpspec.solvers.search.default import default_search

    part, origin = restricted(problem, mixed, inside)
    component = reachability.numbered(label[:-1][mixed])
    for share in (1e-3, 1e-8, 1e-15):
        gains = gains_of(part, component, share * largest(part.reward), default_search)
        if ((gains.high < 0) | (gains.low > 0)).all():
            break
    unbounded = np.zeros(problem.states, np.bool_)
    unbounded[mixed] = gains.high[component] >= 0
    if (
        unbounded.any()
        and (met := (unbounded & reachability.reached_from(problem, starts))[mixed]).any()
    ):
        loop = _loop_of(part, gains.policy, met)
        gaining = bool(gains.low[component[part.owners()[loop[0]]]] > 0)
        raise UnboundedError(Loop(origin[loop], gaining))
    return unbounded


def _loop_of(problem: Problem, policy: Ints, among: Bools) -> Ints:
    """The choices of one recurrent class of a policy, in the order in which a walk meets them."""
    chosen = np.zeros(len(problem.reward), np.bool_)
    chosen[policy[among]] = True
    recurrent = reachability.end_components(problem, chosen)[1]
    walk = [int(np.argmax(np.where(recurrent, problem.reward, -np.inf)))]
    met = set(walk)
    for choice in walk:
        targets = problem.target[slice(*problem.first_transition[choice : choice + 2])]
        walk += sorted(set(policy[targets].tolist()) - met)
        met.update(policy[targets].tolist())
    return np.array(walk)


def solve_losing(problem: Problem, tolerance: float, method: Method, relax: bool = True) -> Answer:
    """Step 3. Where nothing pays, the states that can surely end for free go first: 0 is best."""
    if problem.reward.max(initial=-1) == 0:
        free = (problem.reward == 0) & (problem.doubt == 0 if len(problem.doubt) else True)
        reach, free = reachability.surely_ending(problem, free)
        if reach.distance.max() > 0:
            costly = reach.distance[:-1] < 0
            part, origin = restricted(problem, costly, np.ones_like(free))
            answer = _widened(
                problem, costly, origin, solve_losing(part, tolerance, method, relax), 0.0
            )
            answer.policy[~costly] = reachability.heading(problem, reach.distance, free)[~costly]
            return answer
    reach, safe = reachability.surely_ending(problem)
    if len(reach.order) > problem.states:
        if sure := _sure_prize(problem, tolerance):
            return sure
        ceiling = partial(_over_plateaus, problem, tolerance, method) if relax else None
        return solve_transient(problem, tolerance, method(problem, reach), ceiling)
    finite = reach.distance[:-1] >= 0
    part, origin = restricted(problem, finite, safe)
    answer = solve_losing(part, tolerance, method, relax)
    return _widened(problem, finite, origin, answer, -math.inf)


def _sure_prize(problem: Problem, tolerance: float) -> Answer | None:
    """The answer where only an ending pays, and every state can surely have the best one for free.

    A total is then a mean of the prizes for ending, however long the wait for one may be.
    """
    if problem.reward.max(initial=0) <= 0 or problem.reward.all() or problem.errors.absolute(1):
        return None
    ending = bellman.expected(problem, np.append(~problem.acting(), True))
    doubt = problem.doubt if len(problem.doubt) else np.zeros(len(ending))
    if (problem.reward + doubt > 0)[ending == 0].any():
        return None
    with np.errstate(all="ignore"):
        least, most = ((problem.reward + side * doubt) / ending for side in (-1, 1))
    prize = float(most[ending > 0].max())
    rounding = (int(np.diff(problem.first_transition).max()) + 4) * UNIT * prize
    rounding += (problem.errors.probability + problem.errors.reward) * prize
    allowed = np.where(ending > 0, least >= prize - rounding, (problem.reward == 0) & (doubt == 0))
    if not 0 < 2 * rounding <= tolerance:
        return None
    distance = reachability.reaching(problem, reachability.endings(problem), allowed).distance
    if distance.min() < 0:
        return None
    return Answer(
        np.where(distance > 0, prize, 0),
        reachability.heading(problem, distance, allowed),
        2 * rounding,
    )


def _over_plateaus(problem: Problem, tolerance: float, method: Method, values: Reals) -> Reals:
    """A ceiling for a problem in which a policy can linger almost for free, and almost for ever.

    No margin is small enough for such episodes. But merging any states into one, with all their
    choices, can only raise values, and hardly does so where the values are level.
    """
    owners, targets = problem.owners(), values[problem.target]
    lowest, highest = (problem.over_targets(pick, targets) for pick in (np.minimum, np.maximum))
    slope = np.maximum(highest - values[owners], values[owners] - lowest)
    label = reachability.components(problem, (problem.reward == 0) & (slope <= tolerance / 100))
    count = int(label.max())
    if count == problem.states:
        return np.full(len(values), math.inf)
    label = (label - 1) % (count + 1)  # The end comes last.
    leaving = label[problem.target] != problem.per_transition(label[owners])
    kept = problem.over_targets(np.logical_or, leaving) | (problem.reward > 0)
    relaxed = merged(problem, kept, label, count)[0]
    answer = solve_total(relaxed, np.zeros(count, np.bool_), tolerance / 4, method, relax=False)
    return np.nextafter(answer.values + answer.bound, np.inf)[label]


def _widened(problem: Problem, kept: Bools, origin: Ints, answer: Answer, other: float) -> Answer:
    """An answer for the kept states as one for all; the rest take their first choice."""
    values = np.full(problem.states + 1, other)
    values[np.append(kept, True)] = answer.values
    policy = problem.first_choice[:-1].astype(np.int32)
    policy[kept] = picked(origin, answer.policy)
    return answer._replace(values=values, policy=policy)
