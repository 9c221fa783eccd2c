"""A model's transition graph as users hold it: chooses the part and the layout, and saves it."""

import os

import graphviz  # type: ignore[import-untyped, unused-ignore]
import numpy as np

from mdpspec.core.model import Model
from mdpspec.render import GRAPH_ENDINGS
from mdpspec.render.basemap import has_map
from mdpspec.render.diagram import LayeredDiagram
from mdpspec.render.engine import rendered
from mdpspec.render.pinned_diagrams import MapDiagram, RingDiagram, fits_map, fits_ring
from mdpspec.render.subgraph import EDGES, Subgraph, kept_choices, subgraph_of
from mdpspec.render.subgraph import View as View
from mdpspec.support.diagnostics import error
from mdpspec.support.storage import ending_of, replacing

# If only a part can be drawn anyway, it may as well fit on a slide.
SAMPLE_STEPS, SAMPLE_STATES, EDGES_ON_MAP, EDGES_IN_LAYERS, EDGES_IN_FAN = 3, 10, 36, 26, 12
MOST_IN_LAYERS = 500  # Edges. Graphviz cannot be interrupted, and needs minutes for thousands.
MOST_IN_GRAPHML = 1_000_000


class Drawing:
    """A transition graph, ready to save or to show in a notebook.

    `graphviz` is the `graphviz.Digraph`; changes to it show in `dot`, `svg` and `save`. `note` says
    what did not fit, and is empty if everything did.
    """

    def __init__(self, model: Model, view: View) -> None:
        self.subgraph, self._view = _fitting(model, view), view
        self.note = self.subgraph.note
        self.graphviz: graphviz.Digraph = _diagram(self.subgraph).build()

    @property
    def dot(self) -> str:
        return str(self.graphviz.source)

    def __repr__(self) -> str:
        return f"<Drawing of {self.subgraph.title}>"

    @property
    def svg(self) -> str:
        return rendered(self.graphviz, "svg").decode()

    def _repr_svg_(self) -> str:
        return self.svg

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write .svg, .png, .pdf or .dot; or .graphml, which leaves nothing out for room."""
        if (form := ending_of(path, GRAPH_ENDINGS)[1:]) == "graphml":
            save_graphml(self.subgraph.model, self._view, path)
            return
        content = self.dot.encode() if form == "dot" else rendered(self.graphviz, form)
        with replacing(path) as scratch:
            scratch.write_bytes(content)


def _diagram(subgraph: Subgraph) -> MapDiagram | RingDiagram | LayeredDiagram:
    if fits_map(subgraph):
        return MapDiagram(subgraph)
    return RingDiagram(subgraph) if fits_ring(subgraph) else LayeredDiagram(subgraph)


def _fitting(model: Model, view: View) -> Subgraph:
    """The part to draw. A map has room for more edges than the other layouts."""
    is_sampled = not (view.is_local or view.edges)
    steps = int(is_sampled)  # One is enough to learn that the whole does not fit.
    subgraph = subgraph_of(model, view, None, steps)
    if has_map(model) and (subgraph.note or not fits_map(subgraph)):
        subgraph = subgraph_of(model, view, EDGES, steps)
    if subgraph.note and is_sampled:
        return _sample(model, view)
    if view.edges and view.edges > MOST_IN_LAYERS and not fits_map(subgraph):
        return subgraph_of(model, view._replace(edges=MOST_IN_LAYERS))
    return subgraph


def _sample(model: Model, view: View) -> Subgraph:
    """A few steps from the start; or, if even those spread too far, the start's own outcomes."""
    if has_map(model) and fits_map(near := subgraph_of(model, view, EDGES_ON_MAP, SAMPLE_STEPS)):
        return near
    near = subgraph_of(model, view, EDGES_IN_LAYERS, SAMPLE_STEPS)
    if len(near.states) <= SAMPLE_STATES and len({choice.state for choice in near.choices}) > 1:
        return near
    return subgraph_of(model, view, EDGES_IN_FAN, 1)


def save_graphml(model: Model, view: View, path: str | os.PathLike[str]) -> None:
    """The graph of `Model.graph`, less what the view leaves out."""
    from mdpspec.formats.network import write_graphml

    choices, states = kept_choices(model, view)
    size = int(np.diff(model.as_written.flat_tables.first_transition)[choices].sum() + states.sum())
    if size > MOST_IN_GRAPHML:
        finding = f"the graph has {size:,} nodes and edges; GraphML takes {MOST_IN_GRAPHML:,}"
        raise error(finding, hint="keep a part with --around, or export with `compile -o FILE.csv`")
    write_graphml(model, path, choices, states)
