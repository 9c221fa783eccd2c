"""A transition graph that Graphviz lays out, in ranks by the distance from a start."""

from collections import Counter

from mdpspec.render import theme
from mdpspec.render.diagram import Diagram, head_name, text
from mdpspec.render.excerpts import Choice

TANGLED = 150  # Past this many edges, Graphviz gets fewer rounds to untangle them.


class RankDiagram(Diagram):
    def source(self) -> str:
        """From left to right; but the outcomes of a single state lie in a row beneath it."""
        choices = self.excerpt.choices
        loops = Counter(c.state for c in choices if c.edges[0].target == c.state)
        self.has_dots |= max(loops.values(), default=0) > 1  # Graphviz stacks loops on each other.
        self._is_fan = len({choice.state for choice in choices}) == 1
        self.graph.attr(layout="dot", rankdir="LR", nodesep="0.3", ranksep="0.25")
        self.graph.attr("edge", fontsize="12")
        if self._is_fan:
            self.graph.attr(rankdir="TB", nodesep="0.2", ranksep="0.7")
        if sum(len(choice.edges) for choice in choices) > TANGLED:
            self.graph.attr(nslimit="1", nslimit1="1", mclimit="0.1", splines="line")
        for state in sorted(self.excerpt.states, key=lambda state: -self.model.start[state]):
            self._state(state)
        for choice in choices:
            self._choice(choice)
        return self.finish(self.variable, coloured=False)

    def _state(self, state: int) -> None:
        label = self.state_text(state)
        if len(label) <= 5 and "\n" not in label:
            self.add_state(state, label, shape="circle", width="0.6", margin="0.03")
        else:
            self.add_state(state, label, shape="box", margin="0.08")

    def _choice(self, choice: Choice) -> None:
        name = theme.short(self.model.actions[choice.action])
        if self.has_dots:
            self.add_dot(choice)
            self.add_stem(choice, self._spaced(name), weight="4")
        for edge in choice.edges:
            head, label = head_name(choice, edge), self.figures(edge)
            if edge.target < 0:
                self.add_sink(choice, edge, head)
            label = label if self.has_dots else ", ".join(filter(None, [name, label]))
            label = label.replace(", ", "\n") if self._is_fan else label
            self.add_edge(choice, edge, head, text(self._spaced(label)))

    def _spaced(self, label: str) -> str:
        """In a fan, Graphviz sets labels right against the edges on both sides."""
        return "\n".join(f" {line}   " for line in label.split("\n")) if self._is_fan else label
