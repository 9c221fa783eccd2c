"""The quotient by maximal end components (de Alfaro 1997): each becomes one state.

The merged state has every choice that may leave the component, and a last one that stands for
staying in it for ever: it pays a given amount and ends.
"""

from typing import NamedTuple

import numpy as np

from mdpspec.solvers.graph import reachability
from mdpspec.solvers.problem import Answer, Problem, offsets, picked, selection
from mdpspec.support.arrays import Bools, Ints, Reals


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
