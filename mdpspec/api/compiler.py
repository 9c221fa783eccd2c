"""A model that comes from a spec: joins the front end to the back end."""

import copy
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mdpspec.api import spec_warnings
from mdpspec.build import faults, tabulation
from mdpspec.build.exploration import Search
from mdpspec.build.runner import Runner
from mdpspec.build.sampling import Drawer, Sampler, policy_label
from mdpspec.build.tracing import Tracer
from mdpspec.build.truncation import build_with_tails
from mdpspec.codegen.code import Code
from mdpspec.core.grid import Cell
from mdpspec.core.model import Model
from mdpspec.core.states import States
from mdpspec.core.tables import Draws, Tables
from mdpspec.ir import nodes as ir
from mdpspec.lang.check.declarations import Constant as Constant
from mdpspec.lang.check.files import SpecFile
from mdpspec.lang.check.lowering import lower
from mdpspec.lang.check.outline import Outline
from mdpspec.lang.syntax import parser
from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.diagnostics import Diagnostic, Source, SpecError, error
from mdpspec.support.limits import limit, raise_limits

GROMACS_KEYS = (
    r"(?im)^\s*(integrator|nsteps|dt|emtol|emstep|nstlist|coulombtype|tcoupl|pcoupl|pbc|rvdw"
    r"|rcoulomb|cutoff[-_]scheme|constraints|gen[-_]vel)\s*="
)
DEEPEST_RECURSION = 5000
STATES_TO_SETTLE_CLOCK = 5_000_000


def read_outline(file: SpecFile) -> Outline:
    try:
        return Outline(file.source, parser.parse(file.source))
    except SpecError:
        if len(set(re.findall(GROMACS_KEYS, file.source.text))) >= 2:
            message = "this looks like a GROMACS parameter file, not a spec"
            hint = "the two formats only share the ending .mdp; see `mdpspec examples`"
            raise error(message, file.source.line_span(1), hint) from None
        raise


def check(file: SpecFile, params: Mapping[str, Any]) -> ir.Program:
    """Everything that can be found without running the spec."""
    with _room_to_recurse(file):
        return lower(file, read_outline(file), params)[0]


class Recipe(NamedTuple):
    """All that it takes to compile a model again, on any machine."""

    source: Source
    files: Mapping[str, bytes]
    params: Mapping[str, Any]
    clocked: bool
    drawn: Reals  # The values of every `param ~`, in the order in which they are drawn.


class SpecModel(Model):
    def __init__(
        self,
        name: str,
        file: SpecFile,
        outline: Outline,
        given: Mapping[str, Any],
        clocked: bool | None = None,  # Whether `time` is a state variable, if that is known.
    ) -> None:
        self.name, self.source = name, file.source
        self._file, self._outline, self._given = file, outline, dict(given)
        self._seed: int | np.random.SeedSequence = 0
        self._compile(bool(clocked))
        if clocked is None and self.objective.stages and self.space.slots and self.code.can_fail:
            self._settle_clock()
        self._given = _snapshot(self._given)
        self.has_fixed_discount = self.objective.clocked and "final" in outline.uses

    @staticmethod
    def from_recipe(name: str, recipe: Recipe) -> "SpecModel":
        file = SpecFile(recipe.source, None)
        file.contents |= recipe.files
        model = SpecModel(name, file, read_outline(file), recipe.params, recipe.clocked)
        if len(recipe.drawn) != len(model.code.drawn):
            raise error("the saved draw does not fit this spec", recipe.source.path)
        model.code = model.code.with_drawn(recipe.drawn)
        return model

    @property
    def recipe(self) -> Recipe:  # type: ignore[override]
        file, clocked = self._file, self.objective.clocked
        return Recipe(file.source, file.contents, self._given, clocked, self.code.drawn)

    def _compile(self, clocked: bool) -> None:
        with _room_to_recurse(self._file):
            program, params = lower(self._file, self._outline, self._given, clocked)
            self.code, self._drawer = Code(program), Drawer(program) if program.setup else None
            self.code.function(compiled=False)
        # A map has no value in Python, so it goes by the text that named it.
        written = {k: v.text for k, v in self._given.items() if isinstance(v, Constant)}
        self.params = {k: written.get(k) if v is None else v for k, v in params.items()}
        self.program, self.objective, self.space = program, program.objective, self.code.space
        self.actions, self.grid = program.action_names, program.vocabulary.grid
        self.tracked_names, self.policy_names = program.tracked, tuple(program.policies)
        self.is_bandit, self.has_drawn_params = program.is_bandit, bool(program.setup)
        self._draw(self._seed)

    def _draw(self, seed: "int | np.random.SeedSequence") -> None:
        if self._drawer:
            self._seed, self.code = seed, self.code.with_drawn(self._drawer.draw(seed))

    def _settle_clock(self) -> None:
        """Make `time` a state variable if only the horizon keeps the spec from a fault.

        A count of heads in 0..10 under `horizon 10` is right, yet a search that knows no time
        would go on to 11. Other faults wait until the tables are asked for.
        """
        searches: list[Search] = []

        def build(code: Code) -> tabulation.Built:
            searches.append(Search(code))
            return tabulation.build(searches[-1].run())

        try:
            most = min(limit("states"), STATES_TO_SETTLE_CLOCK)
            with raise_limits(states=most, transitions=min(limit("transitions"), 10 * most)):
                self._result = build_with_tails(self.code, build)
        except SpecError:
            search = searches[-1]
            # After a whole search, the final reward may have failed in a state that is not final.
            if search.is_past_horizon() or (search.reachable and self.program.final_reward):
                self._compile(clocked=True)

    @cached_property
    def _result(self) -> tabulation.Built:
        return build_with_tails(self.code, lambda code: tabulation.build(Search(code).run()))

    @property
    def states(self) -> States:
        return self._result.states

    @property
    def tables(self) -> Tables:
        return self._result.tables

    @cached_property
    def draws(self) -> Draws | None:
        if tabulation.has_continuous_figures(self.code):
            return None
        if self._result.has_noise:
            return tabulation.tabulate_draws(self._result.code, self.tables)
        return super().draws

    def tracer(self) -> Tracer:
        return Tracer(self._result.code)

    def sampler(self) -> Sampler:
        return Sampler(self.code)

    def not_offered(self, state: object, action: int) -> Exception:
        return faults.not_offered(self.program, state, action)

    def policy_actions(self, name: str) -> Ints:
        if name not in self.program.policies:
            return super().policy_actions(name)
        tables, label = self.tables, policy_label(self.program, name)
        picked, failed = Runner(self.code).compute(label, self.states.keys)
        picked[tables.terminal], failed[tables.terminal] = 0, False  # Any last step will do.
        owners, actions = tables.choice_states(), np.full(tables.state_count, -1, np.int32)
        matches = (tables.action == picked[owners]) & ~failed[owners]
        actions[owners[matches]] = tables.action[matches]
        return actions

    def policy_fault(self, name: str, state: int) -> Exception:
        sampler = self.sampler()
        sampler.place(self.states.positions(state))
        try:
            sampler.policy_action(name)
        except SpecError as problem:
            return problem
        return super().policy_fault(name, state)

    def with_params(self, /, **params: Any) -> Model:
        if not params:
            return self
        other = SpecModel(self.name, self._file, self._outline, self._given | params)
        return other.with_draw(self._seed) if self._seed != 0 else other

    def with_draw(self, seed: "int | np.random.SeedSequence") -> Model:
        if not self._drawer:
            return self
        other = copy.copy(self)
        for built in ("_result", "draws"):
            vars(other).pop(built, None)
        other._draw(seed)
        return other

    def warnings(self) -> list[Diagnostic]:
        return [
            *(each for found in self._file.warnings.values() for each in found),
            *spec_warnings.unread_params(self._outline),
            *spec_warnings.unmatched_strings(self._outline, self.params),
            *spec_warnings.unoffered_actions(self, self.program),
            *spec_warnings.missing_cells(self.program, self._outline),
            *spec_warnings.unreached_cells(self, self._outline, lambda: self._result.reachable),
        ]


def _snapshot(data: Any) -> Any:
    """Parameters in plain containers of our own. The caller's may change, or hold an open file."""
    if isinstance(data, Constant | Cell | np.generic):
        return data
    if isinstance(data, Mapping):
        return {key: _snapshot(each) for key, each in data.items()}
    if isinstance(data, list | tuple):
        return list(data if set(map(type, data)) <= {int, float, str} else map(_snapshot, data))
    if hasattr(data, "__array__"):
        array = np.asarray(data)
        is_plain = array.dtype.kind in "biuf" or not array.ndim
        return array.copy() if is_plain else _snapshot(list(data))
    return set(data) if isinstance(data, set) else data


@contextmanager
def _room_to_recurse(file: SpecFile) -> Iterator[None]:
    """A sum of a few hundred terms is a tree as deep. Python has limits of its own on nesting."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), DEEPEST_RECURSION))
    try:
        yield
    except (RecursionError, SyntaxError):
        hint = "write a long chain as a list or a table, with `sum`, `any` or an index"
        raise error("this spec nests too deeply to compile", file.source.path, hint) from None
