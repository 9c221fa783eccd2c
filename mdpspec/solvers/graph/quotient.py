"""Makes one state of each set in which a policy can wander at will, and undoes that for a policy.

The merged state has every choice that may leave the set, and a last one that stands for staying in
it for ever: it pays a given amount and ends.
"""

from typing import NamedTuple

import numpy as np

from mdpspec.solvers.graph import reachability
from mdpspec.solvers.problem import Answer, Problem, offsets, picked, selection
from mdpspec.support.arrays import Bools, Ints, Reals


class Merger(NamedTuple):
    problem: Problem
    label: Ints  # The new state of each old one, and of the end.
    origin: Ints  # The old number of each choice; -1 for staying.


def merge_sets(
    problem: Problem, label: Ints, inside: Bools, staying: Reals, doubt: float = 0
) -> Merger:
    """Merge the sets from `reachability.end_components`. `staying` is the pay in each old state."""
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
    doubts = np.where(stays, doubt, merged.doubt if len(merged.doubt) else 0.0)
    return Merger(merged._replace(doubt=doubts), label, np.where(stays, -1, choices))


def unmerged(problem: Problem, inside: Bools, merger: Merger, answer: Answer, stay: Ints) -> Answer:
    """The answer for the old states: walk to the choice that leaves, or else follow `stay`."""
    leaving = picked(merger.origin, answer.policy)
    leaving, policy = leaving[leaving >= 0], stay.copy()
    if len(leaving):
        doors = problem.owners()[leaving]
        distance = reachability.reaching(problem, doors, inside).distance
        if distance.max() > 0:
            policy = np.where(
                distance[:-1] > 0, reachability.heading(problem, distance, inside), stay
            )
        policy[doors] = leaving
    return answer._replace(values=answer.values[merger.label], policy=policy)
