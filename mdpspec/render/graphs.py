"""Draws a model's transition graph. It is written as DOT, which pygraphviz renders."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property

import numpy as np

from mdpspec.diagnostics import error
from mdpspec.model import Model
from mdpspec.render import GRAPH_ENDINGS
from mdpspec.render.excerpts import EDGES, Excerpt, excerpt_of, kept_choices
from mdpspec.render.excerpts import View as View
from mdpspec.render.graph_in_ranks import RankDiagram
from mdpspec.render.graph_in_ring import RingDiagram, fits_ring
from mdpspec.render.graph_on_map import MapDiagram, fits_map
from mdpspec.render.scenery import has_map
from mdpspec.storage import ending_of, replacing

# If only a part can be drawn anyway, it may as well fit on a slide.
SAMPLE_STEPS, SAMPLE_STATES, EDGES_ON_MAP, EDGES_IN_RANKS, EDGES_IN_FAN = 3, 10, 36, 26, 12
MOST_IN_RANKS = 500  # Edges. Graphviz cannot be interrupted, and needs minutes for thousands.
MOST_IN_GRAPHML = 1_000_000
MOST_PIXELS = 6000  # Along the longer side.


class Drawing:
    """A transition graph, ready to save or to show in a notebook.

    `dot` is its source, and `note` says what did not fit; it is empty if everything did.
    """

    def __init__(self, model: Model, view: View) -> None:
        self.excerpt, self._view = _fitting(model, view), view
        self.note = self.excerpt.cut

    @cached_property
    def dot(self) -> str:
        if fits_map(self.excerpt):
            return MapDiagram(self.excerpt).source()
        return (RingDiagram if fits_ring(self.excerpt) else RankDiagram)(self.excerpt).source()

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
            return bytes(graph.draw(format=form, prog=graph.graph_attr["layout"]))


def _fitting(model: Model, view: View) -> Excerpt:
    """Only the map has room for many edges."""
    is_sampled = not (view.is_local or view.edges)
    steps = int(is_sampled)  # One is enough to learn that the whole does not fit.
    excerpt = excerpt_of(model, view, None, steps)
    if has_map(model) and (excerpt.cut or not fits_map(excerpt)):
        excerpt = excerpt_of(model, view, EDGES, steps)
    if excerpt.cut and is_sampled:
        return _sample(model, view)
    if view.edges and view.edges > MOST_IN_RANKS and not fits_map(excerpt):
        return excerpt_of(model, view._replace(edges=MOST_IN_RANKS))
    return excerpt


def _sample(model: Model, view: View) -> Excerpt:
    """A few steps from the start; or, if even those spread too far, the start's own outcomes."""
    if has_map(model) and fits_map(near := excerpt_of(model, view, EDGES_ON_MAP, SAMPLE_STEPS)):
        return near
    near = excerpt_of(model, view, EDGES_IN_RANKS, SAMPLE_STEPS)
    if len(near.states) <= SAMPLE_STATES and len({choice.state for choice in near.choices}) > 1:
        return near
    return excerpt_of(model, view, EDGES_IN_FAN, 1)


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
