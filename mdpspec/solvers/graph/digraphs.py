"""Searches in a directed graph of states. The last node stands for the end, and leads nowhere."""

from typing import NamedTuple

import numpy as np

from mdpspec.solvers.problem import unsigned
from mdpspec.solvers.scheduling import run
from mdpspec.support.arrays import Array, Ints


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
    label: Ints  # The strong component of each node. No step leads to a higher number.
    order: Array  # The nodes, but for the end, by their labels.


def backwards(graph: Graph) -> Graph:
    """Each step reversed, and listed once. Room that is never written takes no memory."""
    count = len(graph.begin)
    first, sources = np.zeros(count + 2, np.uint32), np.empty(len(graph.to), np.uint32)
    run(_reverse, 2 * graph.size, graph, first, sources, np.empty(count, np.uint32))
    return Graph(first[:-2], first[1:-1], sources[: first[-2]])


def searched(graph: Graph, starts: Array, spares: Array | None = None) -> Reach:
    """Breadth first. Each spare that is still not found then becomes a start."""
    count = len(graph.begin)
    reach = Reach(np.empty(count, np.uint32), np.full(count, -1, np.int32))
    seeds = unsigned(starts) if spares is None else np.append(unsigned(starts), unsigned(spares))
    found = run(_search, graph.size, graph, seeds, len(starts), reach)
    return Reach(reach.order[:found], reach.distance)


def components(graph: Graph) -> Components:
    count = len(graph.begin)
    mark, nodes = np.zeros(count, np.int32), np.empty(count - 1, np.uint32)
    run(_tarjan, graph.size, graph, mark, np.empty((count, 3), np.int32), nodes)
    return Components(np.invert(mark, out=mark), nodes[::-1])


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


def _search(graph: Graph, seeds: Array, starts: int, reach: Reach) -> int:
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
    """Tarjan's algorithm, with its recursion in `frames`.

    A node's mark is 0 at first, then its place among the waiting, and at last ~ its component.
    `nodes` holds the waiting from its front, and the finished from its back.
    """
    begin, end, to = graph
    mark[len(nodes)], labels, height, unfinished = ~0, 1, 0, len(nodes)
    # From the end of a chain that is numbered in order, the search stays shallow.
    downwards = end[0] > begin[0]
    for number in range(len(nodes)):
        root = len(nodes) - 1 - number if downwards else number
        node, depth = root, -1 if mark[root] else 0
        at = low = 0
        while depth >= 0:
            if not mark[node]:
                nodes[height], height = node, height + 1
                mark[node], low, at = height, height, begin[node] + 0
            seen = -1
            while seen and at < end[node]:
                seen, at = mark[to[at]] + 0, at + 1
                low = min(low, seen) if seen > 0 else low
            if not seen:
                frames[depth, 0], frames[depth, 1], frames[depth, 2] = node, at, low
                node, depth = to[at - 1] + 0, depth + 1
                continue
            if low == mark[node]:
                while height >= low:
                    height, unfinished = height - 1, unfinished - 1
                    mark[nodes[height]], nodes[unfinished] = ~labels, nodes[height]
                labels += 1
            depth -= 1
            if depth >= 0:
                node, at = frames[depth, 0] + 0, frames[depth, 1] + 0
                low = min(low, frames[depth, 2] + 0)
