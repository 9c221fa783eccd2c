"""Draws a model's transition graph. `graphviz` writes the DOT, and pygraphviz lays it out."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property

import numpy as np

from mdpspec.diagnostics import error
from mdpspec.model import Model
from mdpspec.render import GRAPH_ENDINGS, theme
from mdpspec.render.diagram import Diagram, head_name, text
from mdpspec.render.excerpts import EDGES, Excerpt, excerpt_of, kept_choices
from mdpspec.render.excerpts import View as View
from mdpspec.render.graph_in_ring import RingDiagram, fits_ring
from mdpspec.render.graph_on_map import MapDiagram, fits_map
from mdpspec.render.scenery import has_map
from mdpspec.storage import ending_of, replacing

SAMPLE_EDGES = 26  # If only a part can be drawn anyway, it may as well be easy to read.
MOST_IN_RANKS = 500  # Edges. Graphviz cannot be interrupted, and needs minutes for thousands.
MOST_IN_GRAPHML = 1_000_000
MOST_PIXELS = 6000  # Along the longer side.
TANGLED = 150  # Past this many edges, Graphviz gets fewer rounds to untangle them.


class Drawing:
    """A transition graph, ready to save or to show in a notebook.

    `dot` is its source, and `note` says what did not fit; it is empty if everything did.
    """

    def __init__(self, model: Model, view: View) -> None:
        excerpt = _fitting(model, view)
        self.excerpt, self.note, self._engine = excerpt, excerpt.cut, "nop2"
        self._view = view
        if fits_map(excerpt):
            self.dot = MapDiagram(excerpt).source()
        elif fits_ring(excerpt):
            self.dot = RingDiagram(excerpt).source()
        else:
            self.dot, self._engine = _in_ranks(excerpt), "dot"

    def __repr__(self) -> str:
        return f"<Drawing of {self.excerpt.title}>"

    @cached_property
    def svg(self) -> str:
        return self._drawn("svg").decode()

    def _repr_svg_(self) -> str:
        return self.svg

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write .svg, .png, .pdf or .dot; or .graphml, which leaves nothing out for room."""
        if (form := ending_of(path, GRAPH_ENDINGS)[1:]) == "graphml":
            save_graphml(self.excerpt.model, self._view, path)
            return
        content = self.dot.encode() if form == "dot" else self._drawn(form)
        with replacing(path) as scratch:
            scratch.write_bytes(content)

    def _drawn(self, form: str) -> bytes:
        from pygraphviz import AGraph

        graph = AGraph(string=self.dot)
        if form == "png":
            graph.graph_attr.update(dpi=120, size=MOST_PIXELS / 120)
        with closing(graph), _without_chatter():
            return bytes(graph.draw(format=form, prog=self._engine))


def _fitting(model: Model, view: View) -> Excerpt:
    """Only the map has room for many edges."""
    excerpt = excerpt_of(model, view)
    if has_map(model) and (excerpt.cut or not fits_map(excerpt)):
        excerpt = excerpt_of(model, view, EDGES)
    if fits_map(excerpt):
        return excerpt
    if view.edges and view.edges > MOST_IN_RANKS:
        return excerpt_of(model, view._replace(edges=MOST_IN_RANKS))
    return excerpt_of(model, view, SAMPLE_EDGES) if excerpt.cut and not view.is_local else excerpt


def save_graphml(model: Model, view: View, path: str | os.PathLike[str]) -> None:
    """The graph of `Model.graph`, less what the view leaves out."""
    from mdpspec.formats.network import write_graphml

    choices, states = kept_choices(model, view)
    size = int(np.diff(model.tables.first_transition)[choices].sum() + states.sum())
    if size > MOST_IN_GRAPHML:
        finding = f"the graph has {size:,} nodes and edges; GraphML takes {MOST_IN_GRAPHML:,}"
        raise error(finding, hint="keep a part with --around, or export with `compile -o FILE.csv`")
    write_graphml(model, path, choices, states)


@contextmanager
def _without_chatter() -> Iterator[None]:
    """The font library in pygraphviz's wheel complains of newer systems' settings, from C."""
    kept = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def _in_ranks(excerpt: Excerpt) -> str:
    """States from left to right, by their distance from a start."""
    diagram, model = Diagram(excerpt), excerpt.model
    loops = Counter(c.state for c in excerpt.choices if c.edges[0].target == c.state)
    diagram.has_dots |= max(loops.values(), default=0) > 1  # Graphviz stacks loops on each other.
    diagram.graph.attr(rankdir="LR", nodesep="0.3", ranksep="0.3")
    if sum(len(choice.edges) for choice in excerpt.choices) > TANGLED:
        diagram.graph.attr(nslimit="1", nslimit1="1", mclimit="0.1", splines="line")
    for state in sorted(excerpt.states, key=lambda state: -model.start[state]):
        label = diagram.state_text(state)
        shape = "circle" if len(label) <= 7 and "\n" not in label else "ellipse"
        diagram.add_state(state, label, shape=shape, width="0.6", margin="0.03")
    for choice in excerpt.choices:
        name = theme.short(model.actions[choice.action])
        if diagram.has_dots:
            diagram.add_dot(choice)
            diagram.add_stem(choice, name, weight="4")
        for edge in choice.edges:
            head, label = head_name(choice, edge), diagram.figures(edge)
            if edge.target < 0:
                diagram.add_sink(choice, edge, head)
            label = label if diagram.has_dots else ", ".join(filter(None, [name, label]))
            diagram.add_edge(choice, edge, head, text(label))
    return diagram.finish(diagram.variable, coloured=False)
