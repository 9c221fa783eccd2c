"""One model made ready for runs: its optimum, their timeline, and the fixed policies."""

from typing import Any, NamedTuple

import numpy as np

from mdpspec.build.batch import DrawBatch, first_states, sums_by_draw
from mdpspec.build.model import CompiledModel
from mdpspec.core.model import Model
from mdpspec.experiment import scoring
from mdpspec.experiment.configs import AgentConfig, needs_no_tables
from mdpspec.experiment.scoring import UNKNOWN, Optimum
from mdpspec.experiment.timeline import RunOptions, Timeline, make_timeline
from mdpspec.simulate import numbered_simulator
from mdpspec.simulate.traits import once_per_model, transition_count
from mdpspec.solvers.evaluation import evaluate
from mdpspec.solvers.policies import as_policy
from mdpspec.support.arrays import Array, Ints, Reals
from mdpspec.support.diagnostics import SpecError, error
from mdpspec.support.limits import Refusal, require_within

REMEMBERED_POLICIES, REMEMBERED_SIZE = 1000, 10_000
BATCH_TRANSITIONS = 200_000  # Past this, a model's fixed costs are small beside the rest.
BATCH_SCORES = 4_000_000  # Those of a learner wait until the last run of the batch has its own.


class FixedPolicy(NamedTuple):
    """The probability of each choice, in a row for each step or in one for all."""

    probabilities: Reals
    certain: Ints  # Likewise for each state: which of its choices has probability 1, or -1.
    values: Reals  # As from `Context.values_of_given`.


class Context:
    """Shared by threads and sent to workers, so everything slow is done when it is made.

    The model may be a batch of draws, one for each run. A policy's values are thus an array with a
    row for each draw: its exact value, and its exact mean return within the time limit, or NaN.
    """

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
        self.draws = len(first_states(model)) - 1 if built else 1
        self.no_values = np.full((self.draws, 2), np.nan)
        self._known: dict[bytes, Reals] = {}
        self._optimal = None
        self.optimum = Optimum.unknown()
        if self.scored:
            self.optimum, self._optimal = scoring.find_optimum(model)
        self.fixed_policies = [self._fixed_policy(config) if built else None for config in configs]
        self._optimal = None

    def for_runs(self, seed: int, runs: range) -> "Context":
        """For one run, or up to `most_draws` later ones.

        The first run has the draw that other commands make from the same seed.
        """
        if runs == range(1) or not isinstance(model := self.model, CompiledModel):
            return self
        if not model.has_drawn_params:
            return self
        seeds = [np.random.SeedSequence(seed, spawn_key=(run, 1)) for run in runs]
        if len(runs) == 1:
            model = model.with_draw(seeds[0])
        else:
            model = _batch_of(model, len(runs)).with_drawn(model.drawn_values(seeds))
            self._require_alike(model)
        return Context(model, self.configs, self.timeline, self.built, self.scored)

    @property
    def most_draws(self) -> int:
        """How many runs may have their draws in one batch. Users' code and tables know only one."""
        model = self.model
        if not (self.built and model.has_drawn_params and isinstance(model, CompiledModel)):
            return 1
        if model.objective.is_timed:  # A batch would hold the tables untransformed.
            return 1
        named = ("optimal", *model.policy_names)
        if not all(
            each.kind == "built-in" or (isinstance(each.source, str) and each.source in named)
            for each in self.configs
        ):
            return 1
        size, checkpoints = transition_count(model), len(self.timeline.checkpoints)
        scores = size * (model.objective.stages or 1) * checkpoints
        return max(1, min(BATCH_TRANSITIONS // size, BATCH_SCORES // scores))

    def values_of_learnt(self, policy: Array) -> Reals:
        """Remembered, since runs and checkpoints often arrive at the same policy."""
        if not self.scored:
            return self.no_values
        key = policy.tobytes() if policy.size <= REMEMBERED_SIZE else b""
        if (values := self._known.get(key)) is None:
            values = self._with_returns(policy, scoring.policy_values(self.model, policy))
            if key and len(self._known) < REMEMBERED_POLICIES:
                self._known[key] = values
        return values

    def values_of_given(self, policy: Any) -> Reals:
        """Raises if the policy picks an action that is not offered."""
        if not self.scored:
            return self.no_values
        if np.isnan(self.optimum.values).all():
            return self._with_returns(policy, UNKNOWN)
        return self._with_returns(policy, scoring.proven_values(evaluate(self.model, policy)))

    def fault(self, config: AgentConfig, state: int, step: int) -> Exception:
        """The error for an agent that has no offered action where it has come."""
        if config.kind != "policy":
            return error(f"the estimates of `{config.name}` overflowed", hint="lower its `alpha`")
        return as_policy(self.model, config.source).fault(state, step)

    def _with_returns(self, policy: Any, values: Reals) -> Reals:
        limit = self.timeline.is_limited and self.timeline.time_limit
        both = np.empty((self.draws, 2))
        both[:, 0] = values
        both[:, 1] = scoring.limited_returns(self.model, policy, limit) if limit else np.nan
        return both

    def _require_alike(self, batch: Model) -> None:
        """Each draw needs a start; and agents that scale rewards take the range of the batch."""
        if not np.diff(first_states(batch)).all() or not sums_by_draw(batch, batch.start).all():
            raise error("a draw has no start")
        if any(
            each.settings.get(end, 0) is None for each in self.configs for end in ("low", "high")
        ):
            if (draws := batch.draws) is None:
                raise error("the draws have too many rewards")
            first = draws.first_outcome[batch.tables.first_choice[first_states(batch)[:-1]]]
            if any(
                np.ptp(end.reduceat(draws.figures[:, 0], first)) for end in (np.minimum, np.maximum)
            ):
                raise error("the draws differ in their range of rewards")

    def _fixed_policy(self, config: AgentConfig) -> FixedPolicy | None:
        policy = config.source
        if config.kind == "built-in" and policy == "random":
            no_table = np.zeros((1, 0)), np.zeros((1, 0), np.int32)
            return FixedPolicy(*no_table, self.values_of_given(policy))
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
        return FixedPolicy(table, _certain_choices(self.model, table), self.values_of_given(policy))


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


@once_per_model
def _batches(model: Model) -> dict[int, DrawBatch]:
    return {}


def _batch_of(model: CompiledModel, count: int) -> DrawBatch:
    """Its code is generated once for each size."""
    if count not in (batches := _batches(model)):
        batches[count] = DrawBatch(model, count)
    return batches[count]


def _certain_choices(model: Model, probabilities: Reals) -> Ints:
    tables = model.tables
    rows, choices = np.divmod(np.flatnonzero(probabilities == 1), probabilities.shape[1])
    states = tables.choice_states()[choices]
    certain = np.full((len(probabilities), tables.state_count), -1, np.int32)
    certain[rows, states] = choices - tables.first_choice[states]
    return certain
