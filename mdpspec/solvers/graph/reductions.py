"""Smaller problems with the same values, and the way back from their answers.

In the quotient by maximal end components (de Alfaro 1997), each becomes one state. It has every
choice that may leave the component, and a last one for staying in it for ever, which pays a given
amount and ends.

A subproblem is what is left for some states once the values v of the others are known:

    r'(s, a) = r(s, a) + discount * sum over the known t of p(t) * v(t)

and a step to a known state ends the episode. It is taken at most once, so an error of e in the
known values moves those of the subproblem by at most e.
"""

from typing import NamedTuple

import numpy as np

from mdpspec.solvers.bellman import backup_error, reward_error
from mdpspec.solvers.graph import reachability
from mdpspec.solvers.problem import Answer, Problem, offsets, picked, restricted, selection
from mdpspec.solvers.scheduling import run_shared
from mdpspec.support.arrays import Array, Bools, Ints, Reals


class Quotient(NamedTuple):
    problem: Problem
    label: Ints  # The new state of each old one, and of the end.
    origin: Ints  # The old number of each choice; -1 for staying.


def quotient_of(
    problem: Problem, label: Ints, inside: Bools, staying: Reals, error: float = 0
) -> Quotient:
    """From `end_components`. `staying` is the pay in each old state.

    It is given `error` where there is another choice.
    """
    owners, label = problem.owners(), reachability.numbered(label[:-1])
    count = int(label.max()) + 1
    label = np.append(label, np.int32(count))
    # A choice that stays in the set holds the place of the one for staying.
    stand_ins = np.flatnonzero(inside)
    stand_ins = stand_ins[np.unique(label[owners[stand_ins]], return_index=True)[1]]
    choices = np.append(np.flatnonzero(~inside), stand_ins).astype(np.int32)
    new_owners = label[owners[choices]]
    choices = choices[np.argsort(new_owners, kind="stable")]
    merged = selection(problem, offsets(np.bincount(new_owners, minlength=count)), choices, label)
    stays = inside[choices]
    merged.reward[stays] = staying[owners[choices[stays]]]
    merged.target[merged.per_transition(stays)] = count
    has_others = merged.per_choice(np.diff(merged.first_choice) > 1)
    given = merged.reward_error if len(merged.reward_error) else 0.0
    errors = np.where(stays, error * has_others, given)
    return Quotient(merged._replace(reward_error=errors), label, np.where(stays, -1, choices))


def lifted(
    problem: Problem, inside: Bools, quotient: Quotient, answer: Answer, stay: Ints
) -> Answer:
    """The answer for the old states: walk to the choice that leaves, or else follow `stay`."""
    leaving = picked(quotient.origin, answer.policy)
    leaving, policy = leaving[leaving >= 0], stay.copy()
    if len(leaving):
        doors = problem.owners()[leaving]
        distance = reachability.reaching(problem, doors, inside).distance
        if distance.max() > 0:
            policy = np.where(
                distance[:-1] > 0, reachability.attractor_policy(problem, distance, inside), stay
            )
        policy[doors] = leaving
    return answer._replace(values=answer.values[quotient.label], policy=policy)


def subproblem(problem: Problem, states: Bools, known: Reals) -> tuple[Problem, Ints]:
    """Of flat rows with no misplaced probability. Also gives the old number of each choice.

    A choice that may lead to a state worth -inf becomes a loop that loses.
    """
    part, origin = restricted(problem, states, np.ones(len(problem.reward), np.bool_))
    part = part._replace(reward_error=np.empty(len(origin)))
    run_shared(_add_known_values, part.size, part.states, problem, origin, known, part)
    return part, origin


def widened(problem: Problem, kept: Bools, origin: Ints, answer: Answer, other: float) -> Answer:
    """An answer for the kept states as one for all; the rest take their first choice."""
    values = np.full(problem.states + 1, other)
    values[np.append(kept, True)] = answer.values
    policy = problem.first_choice[:-1].astype(np.int32)
    policy[kept] = picked(origin, answer.policy)
    return answer._replace(values=values, policy=policy)


def _add_known_values(
    first: int, last: int, problem: Problem, origin: Array, known: Reals, part: Problem
) -> None:
    end, termination = len(part.first_choice) - 1, problem.termination
    for state in range(first, last):
        for choice in range(part.first_choice[state], part.first_choice[state + 1]):
            row = range(part.first_transition[choice] + 0, part.first_transition[choice + 1] + 0)
            shift = problem.first_transition[origin[choice]] - row.start
            total = size = 0.0
            for at in row:
                if part.target[at] == end:
                    term = part.probability[at] * known[problem.target[at + shift]]
                    total, size = total + term, size + abs(term)
            error, reward = reward_error(problem, origin[choice]), part.reward[choice]
            if total == -np.inf:
                part.reward[choice], error = -1.0, 0.0
                for at in row:
                    part.target[at] = state
            elif size:
                part.reward[choice] = reward + (1 - termination) * total
                error += backup_error(problem.errors, termination, len(row), reward, 0.0, size, 0.0)
            part.reward_error[choice] = error
