"""What can reach what, and where an episode can go on for ever. Nothing here is approximate.

Maximal end components and almost-sure reachability follow Baier and Katoen (2008, section 10.6).
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpspec.solvers.expansion import with_posts_as_states
from mdpspec.solvers.graph import digraphs
from mdpspec.solvers.graph.digraphs import Components, Graph, Reach
from mdpspec.solvers.problem import Problem, unsigned
from mdpspec.solvers.scheduling import run, run_shared
from mdpspec.support.arrays import Array, Bools, Ints
from mdpspec.support.progress import report

ANY_CHOICE = np.zeros(0, np.bool_)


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
    return digraphs.breadth_first(digraphs.backwards(graph_of(problem, allowed)), goals, spares)


def reached_from(problem: Problem, starts: Bools) -> Bools:
    """The states that some policy can visit."""
    graph = graph_of(with_posts_as_states(problem, "finding what a policy reaches"))
    reach = digraphs.breadth_first(graph, np.flatnonzero(starts))
    return np.asarray(reach.distance[: problem.states] >= 0)


def can_reach(problem: Problem, goals: Bools) -> Bools:
    """The states from which some policy can visit a goal."""
    flat = with_posts_as_states(problem, "finding what a policy reaches")
    return np.asarray(reaching(flat, np.flatnonzero(goals)).distance[: problem.states] >= 0)


def attractor_policy(problem: Problem, distance: Ints, allowed: Bools) -> Ints:
    """A policy that may come nearer at every step, and of those the nearest on average."""
    policy = np.empty(problem.states, np.int32)
    run_shared(_attract, problem.size, problem.states, problem, distance, allowed, policy)
    return policy


def components(problem: Problem, allowed: Bools | None = None) -> Ints:
    """The strongly connected component of each state and the end; see `Components`."""
    return digraphs.components(graph_of(problem, allowed)).label


def numbered(label: Ints) -> Ints:
    """The same grouping in the same order, with labels that count from 0 and leave no gaps."""
    used = np.zeros(label.max() + 1, np.bool_)
    used[label] = True
    return np.asarray((np.cumsum(used, dtype=np.int32) - 1)[label])


def end_components(problem: Problem, allowed: Bools) -> tuple[Ints, Bools]:
    return Topology(problem).end_components(allowed)


class Topology:
    """The analyses of one flat problem, which share what they have in common."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._all_policies_end = False  # Whether that is known.

    @property
    def graph(self) -> Graph:
        return graph_of(self.problem)

    @cached_property
    def components(self) -> Components:
        return digraphs.components(self.graph)

    @cached_property
    def to_endings(self) -> Reach:
        if "arrivals" in vars(self):
            return self._reaching(endings(self.problem), ANY_CHOICE)
        return reaching(self.problem, endings(self.problem))  # This takes less memory.

    @cached_property
    def arrivals(self) -> Arrivals:
        return arrivals_of(self.problem)

    def of_part(self, part: Problem, states: Bools) -> "Topology":
        """For a problem made of some whole components, with all their steps."""
        label, order = self.components
        place = np.cumsum(states, dtype=np.uint32) - np.uint32(1)
        topology, label = Topology(part), np.append(numbered(label[:-1][states]) + 1, np.int32(0))
        topology.components = Components(label, place[order[states[order]]])
        return topology

    def is_acyclic(self) -> bool:
        return int(self.components.label.max()) == self.problem.states

    def all_can_end(self) -> bool:
        """Then each state also has a policy that ends almost surely."""
        return self._all_policies_end or len(self.to_endings.order) > self.problem.states

    def can_reach(self, goals: Bools) -> Bools:
        return np.asarray(self._reaching(np.flatnonzero(goals), ANY_CHOICE).distance[:-1] >= 0)

    def end_components(self, allowed: Bools) -> tuple[Ints, Bools]:
        """The largest sets of states in which allowed choices can go everywhere, for ever.

        Gives a label for each state and the end, alike within a set and otherwise unique, and the
        choices that stay in their set. A state is in a set if it has such a choice.
        """
        problem, inside = self.problem, allowed & (not self._all_policies_end)
        is_all, never_ends = bool(allowed.all()), problem.never_ends()
        if is_all and never_ends and self.components.label.max() == 1:
            return self.components.label, inside
        while inside.any():
            report("finding end components")
            self._drop_stranded(inside, np.zeros(problem.states + 1, np.bool_))
            if not inside.any():
                break
            label = components(problem, inside)
            if not run(_drop_crossing, problem.size, problem, label, inside):
                return label, inside
        self._all_policies_end |= is_all or not (~allowed & ~problem.may_end()).any()
        return np.arange(problem.states + 1, dtype=np.int32), inside

    def almost_surely_ending(self, allowed: Bools | None = None) -> tuple[Reach, Bools]:
        """The states from which some policy ends with probability 1, and the choices for that."""
        problem, goals = self.problem, endings(self.problem)
        safe = np.ones(len(problem.reward), np.bool_) if allowed is None else allowed.copy()
        while True:
            self._drop_stranded(safe, np.append(~problem.acting(), True))
            reach = self._reaching(goals, safe)
            lost = safe & problem.per_choice(reach.distance[:-1] < 0)
            if not lost.any():
                return reach, safe
            safe &= ~lost

    def _reaching(self, goals: Array, allowed: Bools) -> Reach:
        count = self.problem.states + 1
        order, distance = np.empty(count, np.uint32), np.full(count, -1, np.int32)
        order[: len(goals)], distance[goals] = goals, 0
        arguments = self.arrivals, allowed, len(goals), order, distance
        return Reach(order[: run(_search_backwards, self.problem.size, *arguments)], distance)

    def _drop_stranded(self, allowed: Bools, exempt: Bools) -> None:
        """Disallow each choice that can lead to a state from which no allowed choice leads on."""
        left, stack = (np.zeros(self.problem.states + 1, np.uint32) for _ in range(2))
        run(_cascade, self.problem.size, self.problem, self.arrivals, allowed, exempt, left, stack)


def _search_backwards(
    arrivals: Arrivals, allowed: Bools, found: int, order: Array, distance: Ints
) -> int:
    """Breadth first, from the states that are in `order` already."""
    done = 0
    while done < found:
        state, done = order[done], done + 1
        for at in range(arrivals.first[state], arrivals.first[state + 1]):
            choice = arrivals.choice[at]
            source = arrivals.owner[choice]
            if distance[source] < 0 and (not len(allowed) or allowed[choice]):
                distance[source], order[found], found = distance[state] + 1, source, found + 1
    return found


def _attract(
    first: int, last: int, problem: Problem, distance: Ints, allowed: Bools, policy: Ints
) -> None:
    for state in range(first, last):
        chosen, best = -1, np.inf
        for choice in range(problem.first_choice[state] + 0, problem.first_choice[state + 1]):
            mean, comes_nearer = 0.0, False
            for at in range(problem.first_transition[choice], problem.first_transition[choice + 1]):
                there = distance[problem.target[at]]
                mean += problem.probability[at] * there
                comes_nearer |= there < distance[state]
            score = (mean if comes_nearer else len(distance) + 1.0) if allowed[choice] else np.inf
            if chosen < 0 or score < best:
                chosen, best = choice, score
        policy[state] = chosen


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
