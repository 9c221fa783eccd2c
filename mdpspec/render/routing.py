"""Curves between fixed nodes, and places for their labels, that keep out of each other's way.

Graphviz routes edges between pinned nodes without regard for other edges or labels. Here each
curve and label takes the cheapest of a few candidates on a raster of what is drawn already.
Points are complex numbers, in typographic points.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from mdpspec.arrays import Array

PIXEL = 3.0
TIMES = np.linspace(0, 1, 80)
BASIS = np.array(
    [(1 - TIMES) ** 3, 3 * TIMES * (1 - TIMES) ** 2, 3 * TIMES**2 * (1 - TIMES), TIMES**3]
)
NODE, CURVE, LABEL = 40.0, 1.0, 25.0  # What it costs to cover a pixel of each.
HEAD = 9.0
STOPS = np.arange(8, len(TIMES) - 4, 3)  # Where labels may stand.
# The candidates for each kind of edge: between two nodes, from a dot back to its state, and a loop.
ACROSS, BACK, LOOP = range(3)
BENDS = np.array([0, 0.08, -0.08, 0.16, -0.16, 0.26, -0.26, 0.38, -0.38, 0.55, -0.55])
SWERVES = np.resize([0.42, -0.42, 0.56, -0.56, 0.7, -0.7, 0.9, -0.9], len(BENDS))
TURNS = np.array([0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5])


class Link(NamedTuple):
    """An edge to route; or, with a column in each field, many."""

    kind: Array | int
    tail: Array | complex
    head: Array | complex
    tail_radius: Array | float
    head_radius: Array | float
    lean: Array | complex  # The side that a loop prefers, or else the bend.


class Router:
    """Candidates are worked out for all edges at once. Only the choice is made edge by edge."""

    def __init__(self, low: complex, high: complex) -> None:
        self._low, size = low, (high - low) / PIXEL
        self._taken = np.zeros((int(size.real) + 1, int(size.imag) + 1), np.float32)
        self._height = self._taken.shape[1]
        self._pen = np.array([0, 1, -1, self._height, -self._height])
        self._patch = cache(self._new_patch)

    def block(self, centre: complex, half: complex, cost: float = NODE) -> None:
        """Reserve a rectangle, given by half of its width and height."""
        centre, half = complex(centre - self._low) / PIXEL, complex(half) / PIXEL
        low, high = centre - half, centre + half
        across = slice(max(0, round(low.real)), max(0, round(high.real)))
        self._taken[across, max(0, round(low.imag)) : max(0, round(high.imag))] += cost

    def trace(self, points: Array, cost: float) -> None:
        """Reserve a line, three pixels wide."""
        self._cover(self._pixels(points)[:, None] + self._pen, cost)

    def route(self, links: list[Link]) -> Array:
        """For each link in turn, the four points of a cubic curve from rim to rim."""
        link = Link(*(np.array(column)[:, None] for column in zip(*links, strict=True)))
        curves, bias = _candidates(link)
        pixels, outside = self._courses(curves, link)
        ends, tips = self._pixels(curves[..., 3]), self._pixels(_beyond(curves, HEAD / 2))
        chosen, arrowhead = [], np.array([0, -1, -self._height, -self._height - 1])
        for n in range(len(links)):
            costs = np.vecdot(self._taken.take(pixels[n], mode="clip"), outside[n]) + bias[n]
            costs += 12 * np.minimum(self._taken.take(ends[n], mode="clip"), 2)  # Heads stay apart.
            chosen.append(best := costs.argmin())
            self._cover(pixels[n, best, :, None] + self._pen, CURVE)
            self._cover(tips[n, best] + arrowhead, CURVE)
        return np.asarray(curves[np.arange(len(links)), chosen])

    def label(self, curves: Array, halves: Array, astride: Array) -> list[complex]:
        """The centre of a label beside or astride each curve, near its tail if there is room."""
        places, biases = _label_places(curves, halves[:, None], astride[:, None])
        found = []
        for centres, pixels, bias, half in zip(
            places, self._pixels(places)[..., None], biases, halves.tolist(), strict=True
        ):
            patch, inner = self._patch(half)
            near = self._taken.take(pixels + patch, mode="clip")
            costs = bias + near @ inner + np.minimum(near, 2).sum(axis=1) / 2  # Whose is it?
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
        under = self._taken.take(self._pixels(centres)[:, None] + patch, mode="clip") @ inner
        costs = np.abs(np.angle(sides / away)) + under / 10
        for head in heads:
            costs += 6 * np.exp(-((np.angle((centres - dot) / (head - dot)) / 0.8) ** 2))
        return complex(centres[costs.argmin()])

    def _courses(self, curves: Array, link: Link) -> tuple[Array, Array]:
        """The pixels along each candidate, and which of them lie clear of its own two nodes."""

        def along(origin: Array | complex) -> Array:
            moved = (curves - np.asarray(origin)[..., None]).reshape(-1, 4) / PIXEL
            both = np.array([moved.real, moved.imag], np.float32) @ BASIS.astype(np.float32)
            return both.reshape(2, *curves.shape[:2], -1)

        def beyond(node: Array | complex, radius: Array | float) -> Array:
            x, y = np.square(along(node))
            return np.asarray(x + y > np.asarray(radius / PIXEL, np.float32)[..., None] ** 2)

        x, y = along(self._low).astype(np.int32)
        outside = beyond(link.tail, 1.5 * link.tail_radius + 3)
        return x * self._height + y, outside & beyond(link.head, link.head_radius + 8)

    def _pixels(self, points: Array) -> Array:
        """Places in the flattened raster. Those beyond it are clipped into its empty margin."""
        scaled = (points - self._low) / PIXEL
        return np.asarray(scaled.real.astype(int) * self._height + scaled.imag.astype(int))

    def _cover(self, pixels: Array, cost: float) -> None:
        self._taken.put(pixels, self._taken.take(pixels, mode="clip") + cost, mode="clip")

    def _new_patch(self, half: complex) -> tuple[Array, Array]:
        """Every other pixel in and around a rectangle, and how many of its own each stands for."""
        wide, tall = round(half.real / PIXEL), round(half.imag / PIXEL)
        x, y = np.mgrid[-wide - 2 : wide + 3, -tall - 2 : tall + 3].reshape(2, -1)
        x, y = x[(x + y) % 2 == 0], y[(x + y) % 2 == 0]
        return x * self._height + y, np.float32(2) * ((abs(x) <= wide) & (abs(y) <= tall))


def _candidates(link: Link) -> tuple[Array, Array]:
    """Links x candidates x 4 points, and what each candidate costs on an empty page."""
    kind, tail, head, tail_radius, head_radius, lean = map(np.asarray, link)
    way = head - tail
    length = np.maximum(np.abs(way), 1e-9)
    bulge = 1j * way * (lean + BENDS) * np.minimum(1, 300 / length)
    across = tail + way / 3 + bulge, head - way / 3 + bulge, 60 * np.abs(BENDS) + 0 * length
    swerves = SWERVES * np.minimum(1, 30 / head_radius)
    aside = np.sign(swerves) * 1j * (0.2 + 0.3 * np.abs(swerves)) * np.minimum(1, 75 / length)
    back = tail - way * aside, head - way * 0.85 * np.exp(1j * swerves), 10 * np.abs(swerves)
    reach = lean * np.exp(1j * np.pi / 6 * TURNS) * (tail_radius + 46)
    loop = tail + reach * np.exp(0.3j), tail + reach * np.exp(-0.3j), 2 * np.abs(TURNS)
    first, second, bias = (np.choose(kind, each) for each in zip(across, back, loop, strict=True))
    begin = tail + tail_radius * _unit(first - tail)
    outward = _unit(second - head)
    second = head + outward * np.maximum(np.abs(second - head), head_radius + HEAD + 4)
    return np.stack([begin, first, second, head + (head_radius + HEAD) * outward], axis=-1), bias


def _label_places(curves: Array, half: Array, astride: Array) -> tuple[Array, Array]:
    """Curves x candidates: a label's centre, and what that costs on an empty page."""
    points = curves @ BASIS
    along = np.cumsum(np.abs(np.diff(points)), axis=1)
    ideal = np.minimum(along[:, -1:] / 2, 34 + half.real * (1 + astride))
    normals = 1j * _unit(points[:, STOPS + 1] - points[:, STOPS - 1]) * ~astride
    gaps = normals * (np.abs(normals.real) * half.real + np.abs(normals.imag) * half.imag + 1.5)
    bias = np.abs(along[:, STOPS] - ideal) / (12 - 8 * astride)
    return np.hstack([points[:, STOPS] + gaps, points[:, STOPS] - gaps]), np.hstack([bias, bias])


def tips_of(curves: Array) -> Array:
    """Where the arrowhead after each curve ends."""
    return _beyond(curves, HEAD)


def _beyond(curves: Array, distance: float) -> Array:
    return curves[..., 3] + distance * _unit(curves[..., 3] - curves[..., 2])


def _unit(way: Array) -> Array:
    return np.asarray(way / np.maximum(np.abs(way), 1e-9))
