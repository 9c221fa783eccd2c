"""Makes one state of each set in which a policy can wander at will, and undoes that for a policy.

The merged state has every choice that may leave the set, and a last one that stands for staying in
it for ever: it pays a given amount and ends.
"""

from typing import NamedTuple

import numpy as np

from mdpspec.arrays import Bools, Ints, Reals
from mdpspec.solvers import graphs
from mdpspec.solvers.problem import Answer, Problem, offsets, picked, selection


class Merger(NamedTuple):
    problem: Problem
    label: Ints  # The new state of each old one, and of the end.
    origin: Ints  # The old number of each choice; -1 for staying.


def merge_sets(
    problem: Problem, label: Ints, inside: Bools, staying: Reals, doubt: float = 0
) -> Merger:
    """Merge the sets from `graphs.end_components`. `staying` is the pay in each old state."""
    owners, count = problem.owners(), len(problem.reward)
    names, label = np.unique(label[:-1], return_inverse=True)
    label = np.append(label, len(names))
    members = owners[inside]
    members = members[np.unique(label[members], return_index=True)[1]]
    added = len(members)
    extended = Problem(
        problem.first_choice,
        np.append(problem.reward, staying[members]),
        np.append(problem.first_transition, offsets(np.ones(added))[1:] + len(problem.target)),
        np.append(problem.target, np.full(added, problem.states, np.uint32)),
        np.append(problem.probability, np.ones(added)),
        doubt=np.append(
            problem.doubt if len(problem.doubt) else np.zeros(count), np.full(added, doubt)
        ),
    )
    choices = np.flatnonzero(np.append(~inside, np.ones(added, np.bool_)))
    new_owners = label[np.append(owners, members)[choices]]
    choices = choices[np.argsort(new_owners, kind="stable")]
    first_choice = offsets(np.bincount(new_owners, minlength=len(names)))
    origin = np.where(choices < count, choices, -1)
    return Merger(selection(extended, first_choice, choices, label), label, origin)


def unmerged(problem: Problem, inside: Bools, merger: Merger, answer: Answer, stay: Ints) -> Answer:
    """The answer for the old states: walk to the choice that leaves, or else follow `stay`."""
    leaving = picked(merger.origin, answer.policy)
    leaving, policy = leaving[leaving >= 0], stay.copy()
    if len(leaving):
        doors = problem.owners()[leaving]
        distance = graphs.reaching(problem, doors, inside).distance
        if distance.max() > 0:
            policy = np.where(distance[:-1] > 0, graphs.heading(problem, distance, inside), stay)
        policy[doors] = leaving
    return answer._replace(values=answer.values[merger.label], policy=policy)
