"""One model made ready for runs: its optimum, their timeline, and the fixed policies."""

from typing import Any, NamedTuple

import numpy as np

from mdpspec.core.model import Model
from mdpspec.experiment import scoring
from mdpspec.experiment.configs import AgentConfig, needs_no_tables
from mdpspec.experiment.scoring import Optimum
from mdpspec.experiment.timeline import RunOptions, Timeline, make_timeline
from mdpspec.simulate import numbered_simulator
from mdpspec.solvers.evaluation import evaluate
from mdpspec.solvers.policies import as_policy
from mdpspec.support.arrays import Array, Ints, Reals
from mdpspec.support.diagnostics import SpecError, error
from mdpspec.support.limits import Refusal, require_within

REMEMBERED_POLICIES, REMEMBERED_SIZE = 1000, 10_000


class PolicyValue(NamedTuple):
    """A policy's exact value, and its exact mean return within the time limit; NaN if unknown."""

    value: float = np.nan
    limited: float = np.nan


class FixedPolicy(NamedTuple):
    """The probability of each choice, in a row for each step or in one for all."""

    probabilities: Reals
    certain: Ints  # Likewise for each state: which of its choices has probability 1, or -1.
    value: PolicyValue


class Context:
    """Shared by threads and sent to workers, so everything slow is done when it is made."""

    def __init__(
        self,
        model: Model,
        configs: list[AgentConfig],
        timeline: Timeline,
        built: bool,
        scored: bool,
    ) -> None:
        self.model, self.configs, self.timeline = model, configs, timeline
        self.built, self.scored = built, scored and built
        self._known: dict[bytes, PolicyValue] = {}
        self._optimal = None
        self.optimum = Optimum.unknown()
        if self.scored:
            self.optimum, self._optimal = scoring.find_optimum(model)
        self.fixed_policies = [self._fixed_policy(config) if built else None for config in configs]
        self._optimal = None

    def for_run(self, seed: int, run: int) -> "Context":
        """The first run has the draw that other commands make from the same seed."""
        if run == 0 or not self.model.has_drawn_params:
            return self
        model = self.model.with_draw(np.random.SeedSequence(seed, spawn_key=(run, 1)))
        return Context(model, self.configs, self.timeline, self.built, self.scored)

    def value_of_learnt(self, policy: Array) -> PolicyValue:
        """Remembered, since runs and checkpoints often arrive at the same policy."""
        if not self.scored:
            return PolicyValue()
        key = policy.tobytes() if policy.size <= REMEMBERED_SIZE else b""
        if (value := self._known.get(key)) is None:
            value = self._policy_value(policy, scoring.policy_value(self.model, policy))
            if key and len(self._known) < REMEMBERED_POLICIES:
                self._known[key] = value
        return value

    def value_of_given(self, policy: Any) -> PolicyValue:
        """Raises if the policy picks an action that is not offered."""
        if not self.scored:
            return PolicyValue()
        if self.optimum.value is None:
            return self._policy_value(policy, None)
        return self._policy_value(policy, scoring.proven_value(evaluate(self.model, policy)))

    def fault(self, config: AgentConfig, state: int, step: int) -> Exception:
        """The error for an agent that has no offered action where it has come."""
        if config.kind != "policy":
            return error(f"the estimates of `{config.name}` overflowed", hint="lower its `alpha`")
        return as_policy(self.model, config.source).fault(state, step)

    def _policy_value(self, policy: Any, value: float | None) -> PolicyValue:
        limit = self.timeline.is_limited and self.timeline.time_limit
        limited = scoring.limited_return(self.model, policy, limit) if limit else None
        return PolicyValue(*np.array([value, limited], float).tolist())

    def _fixed_policy(self, config: AgentConfig) -> FixedPolicy | None:
        policy = config.source
        if config.kind == "built-in" and policy == "random":
            no_table = np.zeros((1, 0)), np.zeros((1, 0), np.int32)
            return FixedPolicy(*no_table, self.value_of_given(policy))
        if config.kind != "policy":
            return None
        if isinstance(policy, str) and policy == "optimal" not in self.model.policy_names:
            policy = self._optimal if self.scored else scoring.find_optimum(self.model)[1]
            if isinstance(policy, SpecError):
                raise policy
        weights, stages = as_policy(self.model, policy).weights, self.model.objective.stages or 1
        table = weights(range(min(stages, 2)))
        if len(table) > 1:
            require_within("transitions", stages * table.shape[1], "the policy has {} entries")
            table = weights(range(stages))
        table = np.ascontiguousarray(table, np.float64)
        return FixedPolicy(table, _certain_choices(self.model, table), self.value_of_given(policy))


def make_context(
    model: Model, configs: list[AgentConfig], requested: RunOptions, build: bool, score: bool
) -> Context:
    tabular = [each for each in configs if not needs_no_tables(model, each)]
    if tabular and not build:
        hint = "only `random` and the spec's policies can do without"
        raise error(f"`{tabular[0].name}` needs the model to be built", model.name, hint)
    if build or model.source is None:
        try:
            numbered_simulator(model, sequential=True)  # Builds all that a run will need.
        except Refusal:
            if tabular:
                raise
        else:
            return Context(model, configs, make_timeline(model, requested, True), True, score)
    context = Context(model, configs, make_timeline(model, requested, False), False, score)
    if build:
        note = "the model is past the limits, so it was simulated without tables or exact figures"
        context.optimum = context.optimum._replace(note=note)
    return context


def _certain_choices(model: Model, probabilities: Reals) -> Ints:
    tables = model.tables
    rows, choices = np.divmod(np.flatnonzero(probabilities == 1), probabilities.shape[1])
    states = tables.choice_states()[choices]
    certain = np.full((len(probabilities), tables.state_count), -1, np.int32)
    certain[rows, states] = choices - tables.first_choice[states]
    return certain
