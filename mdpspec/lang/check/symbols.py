"""Interns symbols and strings as integer codes, and knows which cells exist."""

from mdpspec.core.domains import FIRST_SYMBOL
from mdpspec.core.grid import DIRECTIONS, Grid
from mdpspec.ir import builder
from mdpspec.ir.nodes import Expr, Type, Var, Vocabulary


class Symbols:
    def __init__(self) -> None:
        self.families: dict[str, frozenset[int]] = {}  # For a symbol, all that share a set with it.
        self.grid: Grid | None = None
        self._symbols = {name: FIRST_SYMBOL + code for code, name in enumerate(DIRECTIONS)}

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(tuple(self._symbols), self.grid)

    def code(self, name: str) -> int:
        return self._symbols.setdefault(name, FIRST_SYMBOL + len(self._symbols))

    def symbol(self, name: str) -> Expr:
        """A symbol, or a string, which is the same thing spelt in quotes."""
        code = self.code(name)
        return builder.constant(code, Type("symbol", self.families.get(name) or frozenset({code})))

    def read(self, var: Var, index: Expr | None = None) -> Expr:
        """The value of a variable that can change."""
        is_cell = var.type.kind == "cell" and self.grid is not None
        return builder.read(
            var, index, (0, len(self.grid.places) - 1) if is_cell and self.grid else None
        )
