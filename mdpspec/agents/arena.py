"""One model made ready for runs: its truth, its layout and the policies that agents follow."""

from typing import Any, NamedTuple

import numpy as np

from mdpspec.agents import scoring
from mdpspec.agents.layout import Layout
from mdpspec.agents.lineup import Entrant
from mdpspec.agents.scoring import Truth
from mdpspec.core.model import Model
from mdpspec.solvers.evaluation import evaluate
from mdpspec.solvers.policies import plan_of
from mdpspec.support.arrays import Array, Ints, Reals
from mdpspec.support.diagnostics import SpecError, error
from mdpspec.support.limits import require_within

REMEMBERED_POLICIES, REMEMBERED_SIZE = 1000, 10_000


class Worth(NamedTuple):
    """A policy's exact value, and its exact mean return within the time limit; NaN if unknown."""

    value: float = np.nan
    limited: float = np.nan


class Script(NamedTuple):
    """A fixed policy: the chance of each choice, in a row for each step or in one for all."""

    chances: Reals
    sure: Ints  # Likewise for each state: which of its choices has all the chance, or -1.
    worth: Worth


class Arena:
    """Shared by threads and sent to workers, so everything slow is done when it is made."""

    def __init__(
        self, model: Model, entrants: list[Entrant], layout: Layout, built: bool, scored: bool
    ) -> None:
        self.model, self.entrants, self.layout = model, entrants, layout
        self.built, self.scored = built, scored and built
        self._known: dict[bytes, Worth] = {}
        self._optimal = None
        self.truth = Truth.unknown()
        if self.scored:
            self.truth, self._optimal = scoring.find_truth(model)
        self.scripts = [self._script(entrant) if built else None for entrant in entrants]
        self._optimal = None

    def for_run(self, seed: int, run: int) -> "Arena":
        """The first run has the draw that other commands make from the same seed."""
        if run == 0 or not self.model.has_drawn_params:
            return self
        model = self.model.with_draw(np.random.SeedSequence(seed, spawn_key=(run, 1)))
        return Arena(model, self.entrants, self.layout, self.built, self.scored)

    def worth_of_learnt(self, policy: Array) -> Worth:
        """Remembered, since runs and checkpoints often arrive at the same policy."""
        if not self.scored:
            return Worth()
        key = policy.tobytes() if policy.size <= REMEMBERED_SIZE else b""
        if (worth := self._known.get(key)) is None:
            worth = self._worth(policy, scoring.policy_value(self.model, policy))
            if key and len(self._known) < REMEMBERED_POLICIES:
                self._known[key] = worth
        return worth

    def worth_of_given(self, policy: Any) -> Worth:
        """Raises if the policy picks an action that is not offered."""
        if not self.scored:
            return Worth()
        if self.truth.value is None:
            return self._worth(policy, None)
        return self._worth(policy, scoring.proven_value(evaluate(self.model, policy)))

    def fault(self, entrant: Entrant, state: int, step: int) -> Exception:
        """The error for an agent that has no offered action where it has come."""
        if entrant.kind != "policy":
            return error(f"the estimates of `{entrant.name}` overflowed", hint="lower its `alpha`")
        return plan_of(self.model, entrant.source).fault(state, step)

    def _worth(self, policy: Any, value: float | None) -> Worth:
        limit = self.layout.is_limited and self.layout.time_limit
        limited = scoring.limited_return(self.model, policy, limit) if limit else None
        return Worth(*np.array([value, limited], float).tolist())

    def _script(self, entrant: Entrant) -> Script | None:
        policy = entrant.source
        if entrant.kind == "rule" and policy == "random":
            return Script(np.zeros((1, 0)), np.zeros((1, 0), np.int32), self.worth_of_given(policy))
        if entrant.kind != "policy":
            return None
        if isinstance(policy, str) and policy == "optimal" not in self.model.policy_names:
            policy = self._optimal if self.scored else scoring.find_truth(self.model)[1]
            if isinstance(policy, SpecError):
                raise policy
        weights, stages = plan_of(self.model, policy).weights, self.model.objective.stages or 1
        chances = weights(range(min(stages, 2)))
        if len(chances) > 1:
            require_within("transitions", stages * chances.shape[1], "the policy has {} entries")
            chances = weights(range(stages))
        chances = np.ascontiguousarray(chances, np.float64)
        return Script(chances, _sure_choices(self.model, chances), self.worth_of_given(policy))


def _sure_choices(model: Model, chances: Reals) -> Ints:
    tables = model.tables
    rows, choices = np.divmod(np.flatnonzero(chances == 1), chances.shape[1])
    states = tables.choice_states()[choices]
    sure = np.full((len(chances), tables.state_count), -1, np.int32)
    sure[rows, states] = choices - tables.first_choice[states]
    return sure
