"""Curves between fixed nodes, and places for their labels, that keep out of each other's way.

Graphviz routes edges between pinned nodes without regard for other edges or labels. Here each
curve and label takes the cheapest of a few candidates on a raster of what is drawn already.
Points are complex numbers, in typographic points.
"""

from typing import NamedTuple

import numpy as np

from mdpspec.support.arrays import Array

PIXEL = 3.0
TIMES = np.linspace(0, 1, 80)
BERNSTEIN = np.array(
    [(1 - TIMES) ** 3, 3 * TIMES * (1 - TIMES) ** 2, 3 * TIMES**2 * (1 - TIMES), TIMES**3]
)
NODE, CURVE, LABEL = 40.0, 1.0, 25.0  # What it costs to cover a pixel of each.
ARROWHEAD = 9.0
LABEL_STOPS = np.arange(8, len(TIMES) - 4, 3)  # Where labels may stand.
# The candidates for each kind of edge: between two nodes, from a dot back to its state, and a loop.
ACROSS, BACK, LOOP = range(3)
BENDS = np.array([0, 0.08, -0.08, 0.16, -0.16, 0.26, -0.26, 0.38, -0.38, 0.55, -0.55])
SWERVES = np.resize([0.42, -0.42, 0.56, -0.56, 0.7, -0.7, 0.9, -0.9], len(BENDS))
TURNS = np.array([0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5])


class Connection(NamedTuple):
    """An edge to route; or, with a column in each field, many."""

    kind: Array | int
    tail: Array | complex
    head: Array | complex
    tail_radius: Array | float
    head_radius: Array | float
    preference: Array | complex  # The side that a loop prefers, or else the bend.


class Router:
    """Greedy placement on a cost raster. Whatever is placed raises the cost of its pixels."""

    def __init__(self, low: complex, high: complex) -> None:
        self._low, size = low, (high - low) / PIXEL
        self._cost = np.zeros((int(size.real) + 1, int(size.imag) + 1), np.float32)
        self._height = self._cost.shape[1]
        self._pen = np.array([0, 1, -1, self._height, -self._height])

    def block(self, centre: complex, half: complex, cost: float = NODE) -> None:
        """Reserve a rectangle, given by half of its width and height."""
        centre, half = complex(centre - self._low) / PIXEL, complex(half) / PIXEL
        low, high = centre - half, centre + half
        across = slice(max(0, round(low.real)), max(0, round(high.real)))
        self._cost[across, max(0, round(low.imag)) : max(0, round(high.imag))] += cost

    def block_line(self, points: Array, cost: float) -> None:
        """Reserve a line, three pixels wide."""
        self._cover(self._pixels(points)[:, None] + self._pen, cost)

    def route(self, connections: list[Connection]) -> Array:
        """For each connection in turn, the four control points of a cubic Bézier curve."""
        connection = Connection(
            *(np.array(column)[:, None] for column in zip(*connections, strict=True))
        )
        curves, bias = _candidates(connection)
        pixels, outside = self._rasterised(curves, connection)
        ends, tips = self._pixels(curves[..., 3]), self._pixels(_beyond(curves, ARROWHEAD / 2))
        chosen, arrowhead = [], np.array([0, -1, -self._height, -self._height - 1])
        for n in range(len(connections)):
            costs = np.vecdot(self._cost.take(pixels[n], mode="clip"), outside[n]) + bias[n]
            costs += 12 * np.minimum(self._cost.take(ends[n], mode="clip"), 2)  # Other arrowheads.
            chosen.append(best := costs.argmin())
            self._cover(pixels[n, best, :, None] + self._pen, CURVE)
            self._cover(tips[n, best] + arrowhead, CURVE)
        return np.asarray(curves[np.arange(len(connections)), chosen])

    def label(self, curves: Array, halves: Array, on_edge: Array) -> list[complex]:
        """The centre of a label beside or on each curve, near its tail if there is room."""
        places, biases = _label_places(curves, halves[:, None], on_edge[:, None])
        found = []
        for centres, pixels, bias, half in zip(
            places, self._pixels(places)[..., None], biases, halves.tolist(), strict=True
        ):
            patch, inner = self._patch(half)
            near = self._cost.take(pixels + patch, mode="clip")
            # Lines just outside a label cost a little too: it might be read as theirs.
            costs = bias + near @ inner + np.minimum(near, 2).sum(axis=1) / 2
            found.append(complex(centres[costs.argmin()]))
            self.block(found[-1], half, LABEL)
        return found

    def beside(self, dot: complex, half: complex, away: complex, heads: list[complex]) -> complex:
        """The centre of a name by a dot: on the side `away`, and clear of the ways to `heads`."""
        sides = np.exp(2j * np.pi * np.arange(16) / 16)
        centres = (
            dot
            + 9 * sides
            + half.real * (2 * sides.real).clip(-1, 1)
            + 1j * half.imag * (2 * sides.imag).clip(-1, 1)
        )
        patch, inner = self._patch(half)
        under = self._cost.take(self._pixels(centres)[:, None] + patch, mode="clip") @ inner
        costs = np.abs(np.angle(sides / away)) + under / 10
        for head in heads:
            costs += 6 * np.exp(-((np.angle((centres - dot) / (head - dot)) / 0.8) ** 2))
        return complex(centres[costs.argmin()])

    def _rasterised(self, curves: Array, connection: Connection) -> tuple[Array, Array]:
        """The pixels along each candidate, and which of them lie clear of its own two nodes."""

        points = curves @ BERNSTEIN
        tail, head, tail_radius, head_radius = (
            np.asarray(column)[..., None] for column in connection[1:5]
        )
        clear = (abs(points - tail) > 1.5 * tail_radius + 3) & (
            abs(points - head) > head_radius + 8
        )
        return self._pixels(points), clear

    def _pixels(self, points: Array) -> Array:
        """Places in the flattened raster. Those beyond it are clipped into its empty margin."""
        scaled = (points - self._low) / PIXEL
        return np.asarray(scaled.real.astype(int) * self._height + scaled.imag.astype(int))

    def _cover(self, pixels: Array, cost: float) -> None:
        self._cost.put(pixels, self._cost.take(pixels, mode="clip") + cost, mode="clip")

    def _patch(self, half: complex) -> tuple[Array, Array]:
        """Offsets of every other pixel in and around a rectangle, with weight 2 inside, else 0."""
        wide, tall = round(half.real / PIXEL), round(half.imag / PIXEL)
        x, y = np.mgrid[-wide - 2 : wide + 3, -tall - 2 : tall + 3].reshape(2, -1)
        x, y = x[(x + y) % 2 == 0], y[(x + y) % 2 == 0]
        return x * self._height + y, np.float32(2) * ((abs(x) <= wide) & (abs(y) <= tall))


def _candidates(connection: Connection) -> tuple[Array, Array]:
    """Connections x candidates x 4 points, and what each candidate costs on an empty page."""
    kind, tail, head, tail_radius, head_radius, preference = map(np.asarray, connection)
    way = head - tail
    length = np.maximum(np.abs(way), 1e-9)
    bulge = 1j * way * (preference + BENDS) * np.minimum(1, 300 / length)
    across = tail + way / 3 + bulge, head - way / 3 + bulge, 60 * np.abs(BENDS) + 0 * length
    swerves = SWERVES * np.minimum(1, 30 / head_radius)
    aside = np.sign(swerves) * 1j * (0.2 + 0.3 * np.abs(swerves)) * np.minimum(1, 75 / length)
    back = tail - way * aside, head - way * 0.85 * np.exp(1j * swerves), 10 * np.abs(swerves)
    reach = preference * np.exp(1j * np.pi / 6 * TURNS) * (tail_radius + 46)
    loop = tail + reach * np.exp(0.3j), tail + reach * np.exp(-0.3j), 2 * np.abs(TURNS)
    first, second, bias = (np.choose(kind, each) for each in zip(across, back, loop, strict=True))
    begin = tail + tail_radius * _unit(first - tail)
    outward = _unit(second - head)
    second = head + outward * np.maximum(np.abs(second - head), head_radius + ARROWHEAD + 4)
    return np.stack(
        [begin, first, second, head + (head_radius + ARROWHEAD) * outward], axis=-1
    ), bias


def _label_places(curves: Array, half: Array, on_edge: Array) -> tuple[Array, Array]:
    """Curves x candidates: a label's centre, and what that costs on an empty page."""
    points = curves @ BERNSTEIN
    along = np.cumsum(np.abs(np.diff(points)), axis=1)
    ideal = np.minimum(along[:, -1:] / 2, 34 + half.real * (1 + on_edge))
    normals = 1j * _unit(points[:, LABEL_STOPS + 1] - points[:, LABEL_STOPS - 1]) * ~on_edge
    gaps = normals * (np.abs(normals.real) * half.real + np.abs(normals.imag) * half.imag + 1.5)
    bias = np.abs(along[:, LABEL_STOPS] - ideal) / (12 - 8 * on_edge)
    return np.hstack([points[:, LABEL_STOPS] + gaps, points[:, LABEL_STOPS] - gaps]), np.hstack(
        [bias, bias]
    )


def tips_of(curves: Array) -> Array:
    """Where the arrowhead after each curve ends."""
    return _beyond(curves, ARROWHEAD)


def _beyond(curves: Array, distance: float) -> Array:
    return curves[..., 3] + distance * _unit(curves[..., 3] - curves[..., 2])


def _unit(way: Array) -> Array:
    return np.asarray(way / np.maximum(np.abs(way), 1e-9))
