"""A model that is given by a step function, whose tables are built on first use."""

import copy
from functools import cached_property
from typing import Self

import numpy as np

from mdpspec.build import faults, tabulation
from mdpspec.build.exploration import Search
from mdpspec.build.runner import Runner
from mdpspec.build.sampling import Drawer, Sampler, policy_label
from mdpspec.build.tracing import Tracer
from mdpspec.build.truncation import build_with_tails
from mdpspec.codegen.code import Code
from mdpspec.core.model import Model
from mdpspec.core.states import States
from mdpspec.core.tables import Draws, Tables
from mdpspec.ir import nodes as ir
from mdpspec.support.arrays import Bools, Ints
from mdpspec.support.diagnostics import SpecError, error
from mdpspec.support.limits import limit, raise_limits

STATES_TO_SETTLE_CLOCK = 5_000_000


class CompiledModel(Model):
    """`lowered` is the front end's program; `code` was generated from it, after every pass."""

    def __init__(self, name: str, lowered: ir.Program, code: Code) -> None:
        self.name, self.lowered, self.code = name, lowered, code
        self.program = program = code.program
        self.objective, self.space = program.objective, code.space
        self.actions, self.grid = program.action_names, program.vocabulary.grid
        self.tracked_names, self.policy_names = program.tracked, tuple(program.policies)
        self.is_bandit, self.has_drawn_params = program.is_bandit, bool(program.setup)
        self._drawer = Drawer(program) if program.setup else None
        self._seed: int | np.random.SeedSequence = 0
        self._draw(0)

    def with_draw(self, seed: "int | np.random.SeedSequence") -> Self:
        if not self._drawer:
            return self
        other = copy.copy(self)
        for built in ("_result", "draws"):
            vars(other).pop(built, None)
        other._draw(seed)
        return other

    def _draw(self, seed: "int | np.random.SeedSequence") -> None:
        if self._drawer:
            self._seed, self.code = seed, self.code.with_drawn(self._drawer.draw(seed))

    def needs_clock(self) -> bool:
        """Whether only the horizon keeps the program from a fault, so that it must count `time`.

        A count of heads in 0..10 under `horizon 10` is right, yet a search that knows no time
        would go on to 11. Other faults wait until the tables are asked for.
        """
        if not (self.objective.stages and self.space.slots and self.code.can_fail):
            return False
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
            fails_early = search.reachable and self.program.final_reward
            return bool(search.is_past_horizon() or fails_early)
        return False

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

    def reachable(self) -> Bools:
        """The states that a start leads to. Under `states all` the tables hold others too."""
        return self._result.reachable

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


def sampler_of(model: Model) -> Sampler:
    """A fresh runner of a model's step function, which needs no tables."""
    if not isinstance(compiled := model.generative(), CompiledModel):
        raise error("this model has no spec to simulate", model.name)
    return compiled.sampler()
