"""The look of a transition graph, as DOT: states, action dots, labelled edges and a key."""

import html
import textwrap
from collections import Counter
from functools import lru_cache
from typing import Any

from mdpspec.domains import show
from mdpspec.formats.naming import is_plain, state_labels
from mdpspec.grid import Cell
from mdpspec.render import theme
from mdpspec.render.excerpts import END, REST, Choice, Edge, Excerpt
from mdpspec.states import States

FONT = "Arial,Liberation Sans,Helvetica,sans-serif"  # Alike in width, so the layout holds anywhere.
CROWDED = 24  # Past this many edges, or half as many if it is 0, the key names the usual reward.
ACTION_COLOURS = (theme.BLUE, theme.RED, "#00815e", "#b0538a", "#a87400", "#3a97cc", theme.INK)


class Markup(str):
    """A label in Graphviz's HTML. Any other value is quoted."""


class Dot:
    """The statements of a graph. Names are our own, and users' words have been through `text`."""

    def __init__(self) -> None:
        self.body: list[str] = []

    def attr(self, subject: str = "graph", **look: str) -> None:
        written = [
            f"{key}=<{value}>" if isinstance(value, Markup) else f'{key}="{value}"'
            for key, value in look.items()
            if value or key == "label"
        ]
        self.body.append(f"\t{subject} [{' '.join(written)}]\n")

    def node(self, name: str, label: str, **look: str) -> None:
        self.attr(name, label=label, **look)

    def edge(self, tail: str, head: str, label: str, **look: str) -> None:
        self.attr(f"{tail} -> {head}", label=label, **look)

    def source(self) -> str:
        return f"digraph {{\n{''.join(self.body)}}}\n"


class Diagram:
    """A graph under construction. Nodes are `sN` for states and `aN_M` for their actions."""

    def __init__(self, excerpt: Excerpt) -> None:
        self.excerpt, self.model = excerpt, excerpt.model
        edges = [edge for choice in excerpt.choices for edge in choice.edges]
        self.has_dots = len(edges) > len(excerpt.choices)
        self.usual_reward = _usual_reward(edges)
        self.used = sorted({choice.action for choice in excerpt.choices})
        names = self.model.space.names
        self.variable = names[0] if len(names) == 1 and not is_plain(self.model.states) else ""
        shown = States(self.model.space, self.model.states.keys[excerpt.states])
        self._tooltips = dict(zip(excerpt.states, state_labels(shown), strict=True))
        self.graph = Dot()
        self.graph.attr(fontname=FONT, fontcolor=theme.INK, pad="0.25", tooltip=" ")
        self.graph.attr("node", fontname=FONT, fontcolor=theme.INK, fontsize="13")
        self.graph.attr("edge", fontname=FONT, fontsize="11", arrowsize="0.8")

    def colour(self, action: int) -> str:
        few = len(self.model.actions) <= len(ACTION_COLOURS)
        return ACTION_COLOURS[action if few else self.used.index(action) % len(ACTION_COLOURS)]

    def add_state(self, state: int, label: str, **look: str) -> None:
        model = self.model
        style = {
            "style": "filled,rounded",
            "fillcolor": theme.FLOOR,
            "color": theme.INK,
            "penwidth": "1.4",
        }
        if model.start[state] > 0:
            style |= {"fillcolor": theme.tint(theme.BLUE, 0.2), "penwidth": "2.6"}
        if model.tables.terminal[state]:
            style |= {"peripheries": "2", "fillcolor": theme.tint(theme.GREEN, 0.3)}
        if state in self.excerpt.rim:
            style |= {"style": "filled,rounded,dashed", "color": theme.MUTED, "penwidth": "1.2"}
        style |= {"id": f"s{state}", "tooltip": text(self._tooltips[state])}
        self.graph.node(f"s{state}", text(label), **style | look)

    def add_dot(self, choice: Choice, label: str = "", **look: str) -> None:
        colour, name = self.colour(choice.action), self.model.actions[choice.action]
        style = {"shape": "circle", "style": "filled", "color": colour, "fixedsize": "true"}
        style |= {"width": "0.15", "fontcolor": theme.PAPER, "tooltip": text(name)}
        self.graph.node(dot_name(choice), text(label), **style | look)

    def add_sink(self, choice: Choice, edge: Edge, name: str, **look: str) -> None:
        """What an edge leads to that is not a state: the end, or the outcomes left out."""
        style = {"shape": "box", "style": "filled", "fillcolor": theme.WALL, "color": theme.WALL}
        style |= {"fontcolor": theme.PAPER, "width": "0.45", "height": "0.3", "label": "end"}
        if edge.target == REST:
            style = {"shape": "plaintext", "fontcolor": theme.MUTED, "height": "0.3"}
            style["label"] = f"{edge.stands_for:,} more"
        self.graph.attr(name, **style | {"tooltip": " "} | look)

    def add_stem(self, choice: Choice, label: str = "", **look: str) -> None:
        colour = self.colour(choice.action)
        style = {"color": colour, "fontcolor": colour, "arrowhead": "none", "penwidth": "1.6"}
        style["tooltip"] = text(self.model.actions[choice.action])
        self.graph.edge(f"s{choice.state}", dot_name(choice), text(label), **style | look)

    def add_edge(self, choice: Choice, edge: Edge, head: str, label: str, **look: str) -> None:
        """The label comes from `text` or `on_paper`."""
        colour, name = self.colour(choice.action), self.model.actions[choice.action]
        word = self.model.objective.reward_word
        tip = f"{name}: probability {edge.probability:.6g}, {word} {edge.reward:.6g}"
        style = {"color": colour, "fontcolor": colour, "tooltip": text(tip)}
        style["penwidth"] = f"{0.6 + 1.4 * edge.probability:.2f}"
        tail = dot_name(choice) if self.has_dots else f"s{choice.state}"
        self.graph.edge(tail, head, label, **style | look)

    def figures(self, edge: Edge) -> str:
        """An edge's label: its probability and its reward."""
        parts = [_chance(edge.probability)] * self.has_dots
        if not _alike(edge.reward, self.usual_reward):
            parts.append(self._amount(edge.reward))
        return ", ".join(parts)

    def _amount(self, reward: float) -> str:
        write = theme.number if self.model.objective.minimise else theme.signed
        return write(reward).replace(",", "")

    def state_text(self, state: int) -> str:
        """The values alone if there is one variable, which the key then names."""
        values = self.model.states[state]._asdict()
        if len(values) == 1:
            lines = textwrap.wrap(theme.short(_value(*values.values()), 120), 22)
        else:
            lines = [theme.short(f"{name} = {_value(value)}") for name, value in values.items()]
        return "\n".join(lines[:7] + ["…"] * (len(lines) > 7))

    def finish(self, states: str, coloured: bool, size: int = 12) -> str:
        """Add the title and the key, and give the source. `coloured` lists the actions there."""
        excerpt, model = self.excerpt, self.model
        word = model.objective.reward_word
        parts = [f"states: {states}"] * bool(states)
        parts.append(f"edges: {'probability, ' * self.has_dots}{word}")
        if self.usual_reward is not None:
            parts[-1] += f" ({self._amount(self.usual_reward)} where none is given)"
        marks = ["bold: start"] * bool(model.start[excerpt.states].any())
        marks += ["double: terminal"] * bool(model.tables.terminal[excerpt.states].any())
        marks += ["dashed: actions not drawn"] * bool(excerpt.rim)
        rows = [_font(excerpt.title, theme.INK, size + 4)]
        if coloured and self.used:
            names = ((theme.short(model.actions[a]), self.colour(a)) for a in self.used[:12])
            rows.append("    ".join(_font(f"● {name}", c, size + 1) for name, c in names))
        notes = [
            "   ·   ".join(each)
            for each in ([parts + marks] if len(" ".join(parts + marks)) < 70 else [parts, marks])
        ]
        notes += textwrap.wrap(excerpt.cut, 90)
        rows += [_font(note, theme.MUTED, size) for note in notes if note]
        cells = "".join(f"<TR><TD>{row}</TD></TR>" for row in rows)
        self.graph.attr(label=Markup(f'<TABLE BORDER="0" CELLPADDING="1">{cells}</TABLE>'))
        return self.graph.source()


def dot_name(choice: Choice) -> str:
    return f"a{choice.state}_{choice.action}"


def head_name(choice: Choice, edge: Edge) -> str:
    if edge.target == END:
        return f"end_{dot_name(choice)}"
    return f"rest_{dot_name(choice)}" if edge.target == REST else f"s{edge.target}"


@lru_cache(maxsize=1024)
def text(words: str) -> str:
    """A label that Graphviz shows as it is: not HTML, and with no escapes or entities."""
    lines = (theme.short(line, 400) for line in words.split("\n"))
    escaped = (line.replace("\\", "\\\\").replace("&", "&amp;") for line in lines)
    return "\\n".join(escaped).replace('"', r"\"")


def on_paper(words: str) -> str:
    """A label that hides the line under it."""
    cell = f'<TD BGCOLOR="{theme.PAPER}">{_escaped(words)}</TD>'
    return Markup(f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="0"><TR>{cell}</TR></TABLE>')


def _escaped(words: str) -> str:
    return html.escape(theme.short(words, 400)).replace("\\", "\\\\").replace("]", "&#93;")


def _font(words: str, colour: str, size: int) -> str:
    return f'<FONT COLOR="{colour}" POINT-SIZE="{size}">{_escaped(words) or " "}</FONT>'


def _value(value: Any) -> str:
    if isinstance(value, Cell):
        return f"({value.row}, {value.col})"
    if isinstance(value, tuple) and all(isinstance(each, bool) for each in value):
        return "".join("●" if each else "○" for each in value)
    return show(value)


@lru_cache(maxsize=1024)
def _chance(probability: float) -> str:
    """Three digits, or as many as tell it from 1."""
    rounded = (theme.number(probability, digits) for digits in (3, 6, 9))
    return next((shown for shown in rounded if shown != "1"), "1")


def _alike(reward: float, other: float | None) -> bool:
    return other is not None and f"{reward:z.9g}" == f"{other:z.9g}"


def _usual_reward(edges: list[Edge]) -> float | None:
    for reward, count in Counter(f"{edge.reward:z.9g}" for edge in edges).most_common(1):
        if len(edges) > (CROWDED if float(reward) else CROWDED // 2) and 2 * count > len(edges):
            return float(reward)
    return None
