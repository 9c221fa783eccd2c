"""Breadth-first search, and strongly connected components (Tarjan 1972), in a graph of states.

The last node stands for the end, and leads nowhere.
"""

from typing import NamedTuple

import numpy as np

from mdpspec.solvers.problem import unsigned
from mdpspec.solvers.scheduling import run
from mdpspec.support.arrays import Array, Ints
from mdpspec.support.jit import inlined

AFTER, BEFORE, BETWEEN = 0, 1, 3


class Graph(NamedTuple):
    """A node leads to those in `to[begin[node] : end[node]]`."""

    begin: Array
    end: Array
    to: Array

    @property
    def size(self) -> int:
        return len(self.begin) + len(self.to)


class Reach(NamedTuple):
    order: Array  # The nodes that were found, nearest first.
    distance: Ints  # For each node: the fewest steps, or -1.


class Components(NamedTuple):
    label: Ints  # The component of each node, from 0 for the end. No step leads to a higher number.
    order: Array  # The nodes, but for the end, by their labels, and then in depth-first postorder.


def backwards(graph: Graph) -> Graph:
    """Each step reversed, and listed once. Room that is never written takes no memory."""
    count = len(graph.begin)
    first, sources = np.zeros(count + 2, np.uint32), np.empty(len(graph.to), np.uint32)
    run(_reverse, 2 * graph.size, graph, first, sources, np.empty(count, np.uint32))
    return Graph(first[:-2], first[1:-1], sources[: first[-2]])


def breadth_first(graph: Graph, starts: Array, spares: Array | None = None) -> Reach:
    """Breadth first. Each spare that is still not found then becomes a start."""
    count = len(graph.begin)
    reach = Reach(np.empty(count, np.uint32), np.full(count, -1, np.int32))
    seeds = unsigned(starts) if spares is None else np.append(unsigned(starts), unsigned(spares))
    found = run(_breadth_first, graph.size, graph, seeds, len(starts), reach)
    return Reach(reach.order[:found], reach.distance)


def components(graph: Graph) -> Components:
    count = len(graph.begin)
    mark, nodes = np.zeros(count, np.int32), np.empty(count - 1, np.uint32)
    run(_tarjan, graph.size, graph, mark, np.empty((count, 3), np.int32), nodes)
    return Components(np.invert(mark, out=mark), nodes)


def around_cycles(graph: Graph, found: Components) -> Array:
    """For each node: `AFTER` if it leads to no cycle, else `BETWEEN` if one leads to it too."""
    part = np.zeros(len(graph.begin), np.uint8)
    on_cycle = np.bincount(found.label)[found.label] > 1
    part[on_cycle] = BETWEEN
    run(_place_around_cycles, 2 * graph.size, graph, found.order, part)
    return part


def _place_around_cycles(graph: Graph, order: Array, part: Array) -> None:
    begin, end, to = graph
    for node in order:
        for at in range(begin[node], end[node]):
            part[node] |= part[to[at]] & BEFORE
    for place in range(len(order) - 1, -1, -1):
        if part[order[place]] == BETWEEN:
            for at in range(begin[order[place]], end[order[place]]):
                if part[to[at]] == BEFORE:
                    part[to[at]] = BETWEEN


def _reverse(graph: Graph, first: Array, sources: Array, latest: Array) -> None:
    """Count the sources of each node, then list them. `latest` spots a step that is repeated."""
    begin, end, to = graph
    for listing in range(2):
        for node in range(len(latest)):
            latest[node] = node
        for node in range(len(begin)):
            for at in range(begin[node], end[node]):
                target = to[at]
                if latest[target] != node and target != node:
                    latest[target] = node
                    if listing:
                        sources[first[target + 1]] = node
                    first[target + 2 - listing] += 1
        for node in range(2, 0 if listing else len(first)):
            first[node] += first[node - 1]


def _breadth_first(graph: Graph, seeds: Array, starts: int, reach: Reach) -> int:
    order, distance = reach
    found = done = 0
    for number in range(len(seeds)):
        if distance[seeds[number]] < 0:
            distance[seeds[number]], order[found] = 0, seeds[number]
            found += 1
        while done < found and number >= starts - 1:
            node = order[done]
            done += 1
            for at in range(graph.begin[node], graph.end[node]):
                if distance[graph.to[at]] < 0:
                    distance[graph.to[at]], order[found] = distance[node] + 1, graph.to[at]
                    found += 1
    return found


def _tarjan(graph: Graph, mark: Ints, frames: Ints, nodes: Array) -> None:
    """With the recursion in `frames`. As in Pearce's variant, a node is stacked once it is done.

    A node's mark is 0 at first, then the time of its visit, and at last ~ its component. `nodes`
    holds the finished components from its front, and the stack from its back.
    """
    begin, end, to = graph
    count = len(nodes)
    mark[count], labels, time, top, finished = ~0, 1, 0, count, 0
    # From the end of a chain that is numbered in order, the search stays shallow.
    downwards = end[0] > begin[0]
    for number in range(count):
        root = count - 1 - number if downwards else number
        node, depth = root, -1 if mark[root] else 0
        at = low = 0
        while depth >= 0:
            if not mark[node]:
                time += 1
                mark[node], low, at = time, time, begin[node] + 0
            seen = -1
            while seen and at < end[node]:
                seen, at = mark[to[at]] + 0, at + 1
                low = min(low, seen) if seen > 0 else low
            if not seen:
                frames[depth, 0], frames[depth, 1], frames[depth, 2] = node, at, low
                node, depth = to[at - 1] + 0, depth + 1
                continue
            top -= 1
            nodes[top] = node
            if low == mark[node]:
                size = _close_component(mark, nodes, top, finished, labels)
                top, finished, labels = top + size, finished + size, labels + 1
            depth -= 1
            if depth >= 0:
                node, at = frames[depth, 0] + 0, frames[depth, 1] + 0
                low = min(low, frames[depth, 2] + 0)


@inlined
def _close_component(mark: Ints, nodes: Array, top: int, finished: int, label: int) -> int:
    """Move the root on top of the stack, and all visited after it, to the front. Gives how many."""
    time, stop = mark[nodes[top]], top
    while stop < len(nodes) and mark[nodes[stop]] >= time:
        mark[nodes[stop]], stop = ~label, stop + 1
    for turned in range((stop - top) // 2):
        left, right = top + turned, stop - 1 - turned
        nodes[left], nodes[right] = nodes[right], nodes[left]
    for moved in range(stop - top):
        nodes[finished + moved] = nodes[top + moved]
    return stop - top
