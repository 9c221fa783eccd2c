"""A transition graph around states whose places are given. Graphviz's `nop2` engine only draws."""

import cmath
from typing import NamedTuple

import numpy as np

from mdpspec.arrays import Array
from mdpspec.render.diagram import Diagram, dot_name, head_name, on_paper, text
from mdpspec.render.excerpts import END, Choice, Edge
from mdpspec.render.routing import ACROSS, BACK, LABEL, LOOP, Link, Router, tips_of

SINK = 17.0  # A radius, in points.
SIGN_FONT = "DejaVu Sans,Segoe UI,sans-serif"  # Arial's arrows are faint.
MARGIN = 300 + 300j


class Spot(NamedTuple):
    centre: complex
    radius: float


class PinnedDiagram(Diagram):
    """Call `begin`, `pin` each state, give each choice a side with `branch`, then `connect`."""

    labels_astride = False  # Of long edges, so that crossing edges leave no doubt whose they are.

    def begin(self, centres: Array) -> None:
        self.graph.attr(layout="nop2", splines="true", overlap="true")
        self.graph.attr("edge", fontsize="12")
        low = complex(centres.real.min(), centres.imag.min())
        self.router = Router(low - MARGIN, complex(centres.real.max(), centres.imag.max()) + MARGIN)
        self.spots: dict[str, Spot] = {}
        self._waiting: list[tuple[Choice, Edge, str, complex]] = []

    def pin(self, state: int, centre: complex, radius: float, label: str, **look: str) -> None:
        place = self._place(f"s{state}", centre, radius + 4 * self.model.is_terminal(state))
        size = {"shape": "circle", "fixedsize": "true", "width": f"{radius / 36:.3f}"}
        self.add_state(state, label, pos=place, **size | look)

    def write(self, name: str, words: str, centre: complex, size: int, colour: str) -> None:
        look = {"shape": "plaintext", "fontsize": str(size), "fontcolor": colour, "tooltip": " "}
        self.graph.node(name, text(words), pos=point(centre), width="0", height="0", **look)
        self.router.block(centre, half_size(words, size), LABEL)

    def branch(self, choice: Choice, way: complex, stem: float, sign: str = "") -> None:
        """Put an action on one side of its state: its dot, and whatever its edges end in."""
        state, radius = self.spots[f"s{choice.state}"], 9.0 if sign else 6.0
        reach = state.radius + stem
        if self.has_dots:
            place = self._place(dot_name(choice), state.centre + way * reach, radius)
            self.add_dot(
                choice,
                sign,
                width=f"{radius / 36:.3f}",
                fontsize="13",
                fontname=SIGN_FONT,
                pos=place,
            )
            self.router.trace(state.centre + way * np.arange(state.radius, reach, 2), 5)
            step = (stem - radius) / 3
            line = (state.centre + way * (state.radius + n * step) for n in range(4))
            self.add_stem(choice, pos=" ".join(map(point, line)), penwidth="2.4")
        turn = cmath.exp(0.3j) if len(choice.edges) > 1 else 1
        for edge in choice.edges:
            name = head_name(choice, edge)
            if edge.target < 0:
                centre = state.centre + way * turn * (reach + 95 * self.has_dots + 10)
                self.add_sink(
                    choice,
                    edge,
                    name,
                    pos=self._place(name, centre, SINK if edge.target == END else 1.6 * SINK),
                )
                turn = 1 / turn
            self._waiting.append((choice, edge, self.head_for(choice, edge, way, name), way))

    def head_for(self, choice: Choice, edge: Edge, way: complex, name: str) -> str:
        """The node that an edge is drawn to."""
        return name

    def connect(self) -> None:
        """Route the likeliest edges first, so that they are the straightest; then label them."""
        self._waiting.sort(key=lambda each: (each[1].target == each[0].state, -each[1].probability))
        if not self._waiting:
            return
        curves = self.router.route([self._link(c, head, way) for c, _, head, way in self._waiting])
        courses = np.column_stack([tips_of(curves), curves]).tolist()
        labels = self._labels(curves, [self.edge_text(c, edge) for c, edge, *_ in self._waiting])
        for number, (choice, edge, head, _) in enumerate(self._waiting):
            label, place = labels.get(number, ("", ""))
            course = "e," + " ".join(map(point, courses[number]))
            self.add_edge(choice, edge, head, label, pos=course, lp=place)

    def edge_text(self, choice: Choice, edge: Edge) -> str:
        return self.figures(edge)

    def _labels(self, curves: Array, texts: list[str]) -> dict[int, tuple[str, str]]:
        """For the edges that have a label: that, and its place."""
        numbers = [number for number, words in enumerate(texts) if words]
        curves, texts = curves[numbers], [*filter(None, texts)]
        room = np.abs(curves[:, 3] - curves[:, 0]) - 7 * np.array([*map(len, texts)])
        astride = (room > 45) & self.labels_astride
        places = self.router.label(curves, np.array([half_size(t, 12) for t in texts]), astride)
        return {
            number: ((on_paper if over else text)(words), point(place))
            for number, words, over, place in zip(numbers, texts, astride, places, strict=True)
        }

    def _link(self, choice: Choice, name: str, way: complex) -> Link:
        state, head = self.spots[f"s{choice.state}"], self.spots[name]
        tail = self.spots[dot_name(choice)] if self.has_dots else state
        kind = LOOP if tail == head else BACK if head == state else ACROSS
        lean = way if kind == LOOP else 0 if self.has_dots else 0.1
        return Link(kind, tail.centre, head.centre, tail.radius, head.radius, lean)

    def _place(self, name: str, centre: complex, radius: float) -> str:
        self.spots[name] = Spot(centre, radius)
        for half in (1 + 0.45j, 0.75 + 0.75j, 0.45 + 1j):  # Nearly a disc.
            self.router.block(centre, (radius + 2) * half)
        return point(centre)


def point(place: complex) -> str:
    return f"{place.real:.1f},{place.imag:.1f}"


def half_size(words: str, size: float) -> complex:
    """Half the width and height of some lines of text, roughly."""
    lines = words.split("\n")
    return complex(0.28 * size * max(map(len, lines)) + 1, 0.58 * size * len(lines))
