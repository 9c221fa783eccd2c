"""What can reach what, and where an episode can go on for ever. Nothing here is approximate."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mdpspec.solvers import bellman
from mdpspec.solvers.expansion import with_posts_as_states
from mdpspec.solvers.graph import digraphs
from mdpspec.solvers.graph.digraphs import Graph, Reach
from mdpspec.solvers.problem import Problem, unsigned
from mdpspec.solvers.scheduling import run
from mdpspec.support.arrays import Array, Bools, Ints
from mdpspec.support.progress import report


class Arrivals(NamedTuple):
    """For each state, and for the end, the choices that can lead there."""

    first: Array
    choice: Array
    owner: Array  # The state of each choice.


def graph_of(problem: Problem, allowed: Bools | None = None) -> Graph:
    """The steps that the allowed choices can take."""
    first, to = np.empty(problem.states + 2, np.uint32), problem.target
    if allowed is None or allowed.all():
        first[:-1] = problem.first_transition[problem.first_choice]
    else:
        to = np.empty(len(to), np.uint32)
        run(_list_steps, problem.size, problem, allowed, first, to)
    first[-1] = first[-2]
    return Graph(first[:-1], first[1:], to[: first[-1]])


def graph_under(problem: Problem, policy: Ints) -> Graph:
    begin, end = (np.zeros(problem.states + 1, np.uint32) for _ in range(2))
    begin[:-1] = problem.first_transition[policy]  # For -1 this is past every end.
    end[:-1] = problem.first_transition[policy + 1]
    return Graph(begin, end, problem.target)


def arrivals_of(problem: Problem) -> Arrivals:
    first = np.zeros(problem.states + 3, np.uint32)
    choice = np.empty(len(problem.target), np.uint32)
    run(_sort_by_target, problem.size, problem, first, choice)
    return Arrivals(first[:-1], choice, unsigned(problem.owners()))


def endings(problem: Problem) -> Ints:
    """The states without a choice, and the end."""
    return np.flatnonzero(np.append(~problem.acting(), True))


def reaching(
    problem: Problem, goals: Array, allowed: Bools | None = None, spares: Array | None = None
) -> Reach:
    """Search backwards from the goals. Each spare that is still not found then becomes a goal."""
    return digraphs.searched(digraphs.backwards(graph_of(problem, allowed)), goals, spares)


def reached_from(problem: Problem, starts: Bools) -> Bools:
    """The states that some policy can visit."""
    graph = graph_of(with_posts_as_states(problem, "finding what a policy reaches"))
    reach = digraphs.searched(graph, np.flatnonzero(starts))
    return np.asarray(reach.distance[: problem.states] >= 0)


def can_reach(problem: Problem, goals: Bools) -> Bools:
    """The states from which some policy can visit a goal."""
    flat = with_posts_as_states(problem, "finding what a policy reaches")
    return np.asarray(reaching(flat, np.flatnonzero(goals)).distance[: problem.states] >= 0)


def heading(problem: Problem, distance: Ints, allowed: Bools) -> Ints:
    """A policy that may come nearer at every step, and of those the nearest on average."""
    nearest = problem.in_blocks(np.minimum, lambda at: distance[problem.target[at]])
    scores = -bellman.expected(problem, distance)
    scores[nearest >= distance[problem.owners()]] = -len(distance)
    scores[~allowed] = -np.inf
    return problem.first_best(scores)


def components(problem: Problem, allowed: Bools | None = None) -> Ints:
    """The strong component of each state and the end. No step leads to a higher number."""
    return digraphs.components(graph_of(problem, allowed)).label


def numbered(label: Ints) -> Ints:
    """The same grouping in the same order, with labels that count from 0 and leave no gaps."""
    used = np.zeros(label.max() + 1, np.bool_)
    used[label] = True
    return np.asarray((np.cumsum(used, dtype=np.int32) - 1)[label])


def end_components(problem: Problem, allowed: Bools) -> tuple[Ints, Bools]:
    """The largest sets of states in which allowed choices can wander everywhere for ever.

    Gives a label for each state and the end, alike within a set and otherwise unique, and the
    choices that stay in their set. A state is in a set if it has such a choice.
    """
    inside, arrivals = allowed.copy(), None
    while inside.any():
        report("finding loops")
        label = components(problem, inside)
        if _is_whole(problem, label) or not run(
            _drop_crossing, problem.size, problem, label, inside
        ):
            return label, inside
        arrivals = arrivals or arrivals_of(problem)
        _drop_stranded(problem, arrivals, inside, np.zeros(problem.states + 1, np.bool_))
    return np.arange(problem.states + 1, dtype=np.int32), inside


def _is_whole(problem: Problem, label: Ints) -> bool:
    """Whether all states are one component, which no choice leaves."""
    return bool(label.max() == 1) and problem.endless()


def surely_ending(problem: Problem, allowed: Bools | None = None) -> tuple[Reach, Bools]:
    """The states from which some policy surely ends, and the choices that keep it so."""
    arrivals, goals = None, endings(problem)
    safe = np.ones(len(problem.reward), np.bool_) if allowed is None else allowed.copy()
    while True:
        reach = reaching(problem, goals, safe)
        if len(reach.order) > problem.states or len(reach.order) == len(goals):
            return reach, safe & (len(reach.order) > problem.states)
        lost = safe & problem.in_blocks(np.logical_or, partial(_is_lost, problem, reach))
        lost |= safe & (reach.distance < 0)[problem.owners()]
        if not lost.any():
            return reach, safe
        safe &= ~lost
        arrivals = arrivals or arrivals_of(problem)
        _drop_stranded(problem, arrivals, safe, reach.distance == 0)


def _is_lost(problem: Problem, reach: Reach, transitions: slice) -> Bools:
    return np.asarray(reach.distance[problem.target[transitions]] < 0)


def _drop_stranded(problem: Problem, arrivals: Arrivals, allowed: Bools, exempt: Bools) -> None:
    """Disallow each choice that can lead to a state from which no allowed choice leads on."""
    left, stack = (np.zeros(problem.states + 1, np.uint32) for _ in range(2))
    run(_cascade, problem.size, problem, arrivals, allowed, exempt, left, stack)


def _sort_by_target(problem: Problem, first: Array, sources: Array) -> None:
    for at in range(len(problem.target)):
        first[problem.target[at] + 2] += 1
    for state in range(2, len(first)):
        first[state] += first[state - 1]
    for choice in range(len(problem.reward)):
        for at in range(problem.first_transition[choice], problem.first_transition[choice + 1]):
            slot = problem.target[at] + 1
            sources[first[slot]] = choice
            first[slot] += 1


def _list_steps(problem: Problem, allowed: Bools, first: Array, to: Array) -> None:
    first[0] = listed = 0
    for state in range(len(first) - 2):
        for choice in range(problem.first_choice[state], problem.first_choice[state + 1]):
            begin, end = problem.first_transition[choice], problem.first_transition[choice + 1]
            for at in range(begin, end if allowed[choice] else begin):
                to[listed], listed = problem.target[at], listed + 1
        first[state + 1] = listed


def _drop_crossing(problem: Problem, label: Ints, allowed: Bools) -> int:
    dropped = 0
    for state in range(len(label) - 1):
        for choice in range(problem.first_choice[state], problem.first_choice[state + 1]):
            for at in range(problem.first_transition[choice], problem.first_transition[choice + 1]):
                if allowed[choice] and label[problem.target[at]] != label[state]:
                    allowed[choice], dropped = False, dropped + 1
    return dropped


def _cascade(
    problem: Problem, arrivals: Arrivals, allowed: Bools, exempt: Bools, left: Array, stack: Array
) -> None:
    """`left` counts the choices that lead on. Staying put does not: a chain falls in one go."""
    for choice in range(len(allowed)):
        at, state = problem.first_transition[choice], arrivals.owner[choice]
        stays = problem.first_transition[choice + 1] == at + 1 and problem.target[at] == state
        left[state] += allowed[choice] and not stays
    height = 0
    for state in range(len(left)):
        if not left[state] and not exempt[state]:
            stack[height], height = state, height + 1
    while height:
        state, height = stack[height - 1], height - 1
        for at in range(arrivals.first[state], arrivals.first[state + 1]):
            choice = arrivals.choice[at]
            source = arrivals.owner[choice]
            if allowed[choice] and source != state:
                allowed[choice] = False
                left[source] -= 1
                if not left[source]:
                    stack[height], height = source, height + 1
