"""Flat problems made from shared rows, for the methods that need a row for each choice."""

import numpy as np

from mdpspec.solvers.bellman import row_of, slot_of
from mdpspec.solvers.problem import EMPTY, UNSHARED, Problem, offsets, unsigned
from mdpspec.solvers.scheduling import run, run_shared
from mdpspec.support import resources
from mdpspec.support.arrays import Array, Reals
from mdpspec.support.floats import UNIT, two_sum
from mdpspec.support.jit import inlined
from mdpspec.support.limits import limit, require_memory, require_within

TRANSITION_BYTES = 12
NO_CHOICES = np.zeros(0, np.uint32)


def flattened(problem: Problem, purpose: str) -> Problem:
    """The same choices, each with its own row of states. `purpose` names the need, in a refusal."""
    if not problem.is_shared:
        return problem
    flat = mixtures(problem, np.arange(len(problem.reward) + 1, dtype=np.uint32), EMPTY, purpose)
    return flat._replace(errors=flat.errors._replace(denominator=problem.errors.denominator))


def mixtures(problem: Problem, first: Array, weights: Reals, purpose: str) -> Problem:
    """With flat rows: row k is the weighted sum of the choices from `first[k]` to `first[k + 1]`.

    Empty weights are all 1. Only the rows and their stated error differ from the problem's.
    """
    count, levels = len(first) - 1, len(problem.shared.first_in_level) - 1
    room = problem.shared.flat_size if problem.is_shared else len(problem.target)
    nodes = problem.states + 1 + len(problem.shared.post_row)
    level = np.zeros(nodes, np.uint32)  # Of the post-decision states, from 1.
    level[problem.states + 1 + problem.shared.posts] = np.repeat(
        np.arange(1, levels + 1), np.diff(problem.shared.first_in_level)
    )
    masses = np.zeros(nodes), np.zeros(nodes), np.zeros(nodes, np.uint32)
    scratch = *masses, np.zeros(levels + 1, np.uint32)
    arguments = problem, first, weights, _nodes(problem), level, scratch
    rows = np.zeros(count + 1, np.uint32)
    if problem.is_shared:  # The bound may be far too high, so count first.
        most = min(limit("transitions"), resources.memory() // TRANSITION_BYTES)
        room = run(_sum_rows, max(room, problem.size), *arguments, rows, NO_CHOICES, EMPTY, most)
        _require_room(room, purpose)
    moves = np.empty(room, np.uint32), np.empty(room)  # Room that is never written takes no memory.
    used = run(_sum_rows, max(room, problem.size), *arguments, rows, *moves, room)
    error = problem.errors.probability + (2 * levels + 3) * UNIT
    return problem._replace(
        first_transition=rows,
        target=moves[0][:used],
        probability=moves[1][:used],
        errors=problem.errors._replace(probability=error, denominator=0.0),
        shared=UNSHARED,
    )


def with_posts_as_states(problem: Problem, purpose: str) -> Problem:
    """A flat problem in which each post-decision state is a state with one choice that pays 0.

    These follow the states and choices of the problem. The graph is the same, and without a
    discount so are the total rewards; only offsets make it larger.
    """
    if not problem.is_shared:
        return problem
    shared, posts = problem.shared, np.sort(problem.shared.posts)
    nodes, count = _nodes(problem), problem.states + len(posts)
    nodes[shared.first_end : shared.first_post] = count
    nodes[shared.first_post + posts] = np.arange(problem.states, count)
    rows = np.append(shared.row, shared.post_row[posts])
    lengths = np.diff(problem.first_transition)[rows]
    _require_room(int(lengths.sum(dtype=np.int64)), purpose)
    first, unpaid = offsets(lengths), np.zeros(len(posts))
    last_choices = unsigned(np.arange(len(problem.reward), len(rows)) + 1)
    flat = Problem(
        np.append(problem.first_choice, last_choices),
        np.append(problem.reward, unpaid),
        first,
        np.empty(first[-1], np.uint32),
        np.empty(first[-1]),
        problem.termination,
        np.append(problem.reward_error, unpaid) if len(problem.reward_error) else EMPTY,
        problem.errors._replace(denominator=0.0 if len(posts) else problem.errors.denominator),
    )
    begins = np.append(shared.offset, shared.post_offset[posts])
    run_shared(_copy_shifted, flat.size, len(rows), problem, rows, begins, nodes, flat)
    return flat


def _require_room(transitions: int, purpose: str) -> None:
    finding = f"{purpose} needs a row for each action, at least {{}} transitions in all"
    require_within("transitions", transitions, finding)
    require_memory(TRANSITION_BYTES * transitions, finding.format(f"{transitions:,}"), "")


def _nodes(problem: Problem) -> Array:
    """A number for each slot: the states', then one for the end, then the post-decision states'."""
    shared, nodes = problem.shared, np.full(problem.slots, problem.states, np.uint32)
    run(_number_states, problem.states, problem, nodes)
    if problem.is_shared:
        nodes[shared.first_post :] += np.arange(1, len(shared.post_row) + 1, dtype=np.uint32)
    return nodes


def _number_states(problem: Problem, nodes: Array) -> None:
    for state in range(len(problem.first_choice) - 1):
        nodes[slot_of(problem, state)] = state


def _copy_shifted(
    first: int, last: int, problem: Problem, rows: Array, begins: Array, nodes: Array, flat: Problem
) -> None:
    for choice in range(first, last):
        to, row = flat.first_transition[choice] + 0, rows[choice]
        for at in range(problem.first_transition[row], problem.first_transition[row + 1]):
            flat.target[to] = nodes[begins[choice] + problem.target[at]]
            flat.probability[to], to = problem.probability[at], to + 1


# For each node: its probability, what rounding took from that, and the next node in its level's
# list. Then each level's first node. Lists count nodes from 2; 1 ends a list, and 0 is in none.
Scratch = tuple[Reals, Reals, Array, Array]


@inlined
def _add_row(
    problem: Problem,
    row: int,
    offset: int,
    weight: float,
    nodes: Array,
    level: Array,
    scratch: Scratch,
) -> None:
    mass, lost, following, heads = scratch
    for at in range(problem.first_transition[row], problem.first_transition[row + 1]):
        node = nodes[offset + problem.target[at]]
        if not following[node]:
            following[node], heads[level[node]] = max(heads[level[node]] + 0, 1), node + 2
            mass[node] = lost[node] = 0.0
        mass[node], dropped = two_sum(mass[node], weight * problem.probability[at])
        lost[node] += dropped


def _sum_rows(
    problem: Problem,
    first: Array,
    weights: Reals,
    nodes: Array,
    level: Array,
    scratch: Scratch,
    rows: Array,
    target: Array,
    probability: Reals,
    most: int,
) -> int:
    """Pass each row's probability down the levels; without room, only count up to `most`.

    Sums are compensated, so a level costs two roundings however many paths meet.
    """
    shared, to, first_post = problem.shared, 0, len(problem.first_choice)
    mass, lost, following, heads = scratch
    for number in range(len(first) - 1):
        for choice in range(first[number] + 0, first[number + 1]):
            weight = weights[choice] if len(weights) else 1.0
            if weight:
                row, offset = row_of(problem, choice)
                _add_row(problem, row, offset, weight, nodes, level, scratch)
        for height in range(len(heads) - 1, -1, -1):
            while heads[height] > 1:
                node = heads[height] - 2
                heads[height], following[node], weight = following[node], 0, mass[node] + lost[node]
                if height:
                    post = node - first_post
                    row, offset = shared.post_row[post] + 0, shared.post_offset[post] + 0
                    _add_row(problem, row, offset, weight, nodes, level, scratch)
                    continue
                if len(target):
                    target[to], probability[to] = node, weight
                to += 1
        if to > most:
            break
        rows[number + 1] = to
    return to
