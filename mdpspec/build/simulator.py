"""Simulates a program one step at a time, without building its tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpspec.build import faults, sampling
from mdpspec.codegen import memory as m
from mdpspec.codegen.code import Code
from mdpspec.codegen.memory import Machine
from mdpspec.ir import nodes as ir
from mdpspec.ir import traversal
from mdpspec.support import jit
from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.diagnostics import SpecError, error


class Simulator:
    """Holds one state. A kernel may drive `machine` itself, through `sampling`."""

    def __init__(self, code: Code) -> None:
        self.code, self.program = code, code.program
        self.machine = code.machine()
        self._viewed: Machine = jit.viewed(self.machine)
        self._step = code.function(compiled=False)
        ints = self._viewed.ints
        self._positions = ints[ints[m.STATE] : ints[m.STATE] + ints[m.SLOTS]]
        self._figures = self._viewed.reals[ints[m.PAID] : ints[m.PAID] + ints[m.FIGURES]]
        self._actions = range(len(self.program.action_names))

    def __getstate__(self) -> tuple[Code, list[int]]:
        return self.code, self.positions

    def __setstate__(self, saved: tuple[Code, list[int]]) -> None:
        Simulator.__init__(self, saved[0])
        self.place(saved[1])

    @property
    def positions(self) -> list[int]:
        """For each slot of the state, its position in its domain."""
        return self._positions.tolist()  # type: ignore[no-any-return]

    @property
    def has_guards(self) -> bool:
        return self.program.has_guards

    @property
    def has_final_reward(self) -> bool:
        return self.program.final_reward is not None

    @property
    def has_ending(self) -> bool:
        """Whether the spec has `end` or terminal states, be they reachable or not."""
        stops = (each for each in traversal.walk(self.program.step) if isinstance(each, ir.Stop))
        return not self.program.ending.is_constant or any(each.reason == "ended" for each in stops)

    def place(self, positions: Sequence[int]) -> None:
        for slot, position in enumerate(positions):
            self._positions[slot] = position

    def step_function(self, compiled: bool) -> Any:
        return self.code.function(compiled)

    def start(self, rng: "np.random.Generator") -> None:
        if (status := sampling.sample_start(self._step, self._viewed, rng)) < 0:
            raise faults.fault(self.code, self.machine, status, ["while making a start"])

    def offered(self) -> Ints:
        """A mask of the actions that the state offers."""
        if self.is_terminal():
            return np.zeros(len(self._actions), np.int8)
        if not self.has_guards:
            return np.ones(len(self._actions), np.int8)
        mask = [sampling.is_offered(self._step, self._viewed, action) for action in self._actions]
        if not any(mask):
            raise self.fault(m.NO_ACTION)
        return np.array(mask, np.int8)

    def step(self, action: int, rng: "np.random.Generator") -> tuple[list[float], bool]:
        """The reward and the tracked figures, and whether `end` ran."""
        status = sampling.sample_step(self._step, self._viewed, action, rng)
        if status not in (m.MOVED, m.ENDED):
            raise self.fault(status, action)
        return self._figures.tolist(), status == m.ENDED

    def is_terminal(self) -> bool:
        """Whether the episode is over in this state."""
        if (status := sampling.inspect_state(self._step, self._viewed)) < 0:
            raise self.fault(status)
        return status == sampling.TERMINAL

    def final_reward(self) -> float:
        return self._compute(m.FINAL)

    def policy_action(self, name: str) -> int:
        """The action that a named policy picks, which must be offered."""
        action = int(self._compute(policy_label(self.program, name)))
        if not sampling.is_offered(self._step, self._viewed, action):
            picked = self.program.action_names[action]
            message = f"the policy `{name}` picks `{picked}`, which is not offered"
            notes = faults.situation(self.code, self.machine, None)
            raise error(message, self.program.policies[name].span, notes=notes)
        return action

    def fault(self, status: int, action: int | None = None) -> SpecError:
        """The error for a status that `sampling` gave."""
        if status == sampling.NOT_OFFERED and action is not None:
            state = faults.present_state(self.code, self.machine)
            return faults.not_offered(self.program, state, action)
        notes = faults.situation(self.code, self.machine, action)
        return faults.fault(self.code, self.machine, status, notes)

    def _compute(self, label: int) -> float:
        if (status := sampling.compute(self._step, self._viewed, label)) < 0:
            raise self.fault(status)
        return sampling.result(self._viewed)


def policy_label(program: ir.Program, name: str) -> int:
    return m.FIRST_POLICY + list(program.policies).index(name)


class Drawer:
    """Draws the values of every `param ~`, by running their block as the start of a program."""

    def __init__(self, program: ir.Program) -> None:
        nothing = ir.Expr("constant", ir.INTEGER, (), 0)
        bare = program._replace(
            variables=(), state=(), next=(), step=(), assertions=(), policies={}
        )
        self.code = Code(
            bare._replace(start=program.setup, offered=nothing, ending=nothing, final_reward=None)
        )

    def draw(self, seed: "int | np.random.SeedSequence") -> Reals:
        simulator = Simulator(self.code)
        sequence = (
            seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
        )
        # A stream of its own, so that an agent with the same seed does not meet the same numbers.
        stream = np.random.SeedSequence(sequence.entropy, spawn_key=(*sequence.spawn_key, 2**31))
        simulator.start(np.random.default_rng(stream))
        first = self.code.address(self.code.program.drawn)
        return simulator.machine.reals[first : first + len(self.code.drawn)].copy()
