"""Exact answers for many draws of the `param ~`: probabilistic sensitivity analysis.

Small models are laid side by side as the blocks of one, so that a single solve serves many draws.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mdpspec.core.model import Model
from mdpspec.core.states import States
from mdpspec.core.tables import Accuracy, Tables, Total
from mdpspec.questions.derived import paying, policy_of
from mdpspec.solvers.choice_weights import Policy
from mdpspec.solvers.evaluation import Evaluation
from mdpspec.solvers.policies import as_policy
from mdpspec.solvers.solution import solve
from mdpspec.solvers.valuation import TOLERANCE, Valuation
from mdpspec.support.arrays import Array, Reals
from mdpspec.support.diagnostics import SpecError, error
from mdpspec.support.progress import report

BATCH_TRANSITIONS = 200_000
INTERVAL = 0.025, 0.975


class Sample(NamedTuple):
    """Figures as draws x policies."""

    policies: list[str]
    values: Reals
    error_bounds: Reals
    tracked: dict[str, Reals]
    minimise: bool

    def best_shares(self) -> Reals:
        """How often each policy is the best of these. Those that tie share the draw."""
        worth = -self.values if self.minimise else self.values
        is_best = worth + self.error_bounds >= (worth - self.error_bounds).max(1, keepdims=True)
        return np.asarray((is_best / is_best.sum(axis=1, keepdims=True)).mean(axis=0))


def interval(figures: Reals) -> dict[str, float]:
    """The mean, and the range of the middle 95% of the draws."""
    low, high = np.quantile(figures, INTERVAL, method="inverted_cdf").tolist()
    return {"mean": float(figures.mean()), "low": low, "high": high}


def sample(
    model: Model,
    count: int,
    policies: Sequence[object],
    seed: int,
    tolerance: float | None,
    optimum: Callable[[Model], Evaluation] | None = None,
) -> Sample:
    """Draw k uses the seed `seed + k`. A policy of None is each draw's optimal one.

    `optimum` replaces the plain solver, which alone can take many draws at once.
    """
    if not model.has_drawn_params:
        hint = "declare one as in `param p ~ beta(2, 8)`"
        raise error("there is nothing to draw: no parameter has a distribution", model.name, hint)
    if count < 1:
        raise error(f"the number of draws must be at least 1, not {count}")
    parts = []
    for first, batch in _batches(model, range(seed, seed + count), alone=optimum is not None):
        try:
            parts.append(_answers(batch, policies, tolerance or TOLERANCE, optimum))
        except SpecError:
            for number, each in enumerate(batch):  # Find the draw that fails.
                try:
                    parts.append(_answers([each], policies, tolerance or TOLERANCE, optimum))
                except SpecError as problem:
                    raise _naming(problem, first + number) from None
    values, bounds, *tracked = np.concatenate(parts).transpose(2, 0, 1)
    names = [
        "optimal" if each is None else each if isinstance(each, str) else f"policy {number + 1}"
        for number, each in enumerate(policies)
    ]
    figures = dict(zip(model.tracked_names, tracked, strict=True))
    return Sample(names, values, bounds, figures, model.objective.minimise)


def _naming(problem: SpecError, seed: int) -> SpecError:
    note = f"in the draw with the seed {seed}"
    return SpecError(*(each._replace(notes=(*each.notes, note)) for each in problem.diagnostics))


def _batches(model: Model, seeds: range, alone: bool) -> Iterator[tuple[int, list[Model]]]:
    """Each with its first seed."""
    batch: list[Model] = []
    size = 0
    for seed in seeds:
        report("solving each draw", seeds.index(seed) / len(seeds))
        batch.append(drawn := model.with_draw(seed))
        try:
            sharing = drawn.tables.sharing
        except SpecError as problem:
            raise _naming(problem, seed) from None
        size += sharing.flat_size if sharing else len(drawn.tables.target)
        if alone or sharing or size > BATCH_TRANSITIONS or seed == seeds[-1]:
            yield seed + 1 - len(batch), batch
            batch, size = [], 0


def _answers(
    models: list[Model],
    policies: Sequence[object],
    tolerance: float,
    optimum: Callable[[Model], Evaluation] | None,
) -> Reals:
    """Draws x policies x (the value, its bound, the tracked figures)."""
    whole, columns = _side_by_side(models), []
    for policy in policies:
        found: Valuation
        if policy is None:
            found = optimum(whole) if optimum else solve(whole, tolerance=tolerance)
            followed = as_policy(whole, found)
        else:
            followed = _joined([as_policy(each, policy) for each in models], whole)
            found = Evaluation(whole, followed, tolerance)
        figures = [_from_starts(models, found.values), np.full(len(models), found.error_bound)]
        for name, amounts in whole.tables.tracked.items():
            counting = whole
            if (own := dict(whole.objective.figure_discounts).get(name)) is not None:
                counting = paying(whole, amounts, objective=whole.objective.with_discount(own))
            figures.append(_from_starts(models, _totals(counting, followed, amounts, tolerance)))
        columns.append(figures)
    return np.array(columns).transpose(2, 0, 1)


def _totals(model: Model, policy: Policy, amounts: Reals, tolerance: float) -> Reals:
    if not isinstance(model.objective.criterion, Total):
        return Evaluation(paying(model, amounts), policy, tolerance).values
    # Each sign is added up as a cost, which may be infinite.
    gained, lost = (
        Evaluation(paying(model, -np.maximum(side * amounts, 0)), policy, tolerance).values
        for side in (1, -1)
    )
    return lost - gained


def _from_starts(models: list[Model], values: Reals) -> Reals:
    blocks = np.split(values, np.cumsum([len(each.states) for each in models])[:-1])
    starts = (each.start for each in models)
    return np.array([math.fsum(p[p > 0] * v[p > 0]) for p, v in zip(starts, blocks, strict=True)])


def _joined(policies: list[Policy], whole: Model) -> Policy:
    if len(policies) == 1:
        return policies[0]
    return policy_of(
        lambda step: np.concatenate([each.weights(range(step, step + 1))[0] for each in policies]),
        whole,
    )


def _side_by_side(models: list[Model]) -> Model:
    """One model with the states of all, each after the other's. It starts in any of them."""
    if len(models) == 1:
        return models[0]
    first, parts = models[0], [each.flat_tables for each in models]
    counts = [each.state_count for each in parts]

    def joined(field: str) -> Array:
        return np.concatenate([getattr(each, field) for each in parts])

    def offsets(field: str) -> Array:
        lengths = np.concatenate([np.diff(getattr(each, field)) for each in parts])
        return np.append(0, np.cumsum(lengths)).astype(np.int32)

    targets = [
        np.where(each.target == each.state_count, sum(counts), each.target + before)
        for each, before in zip(parts, (np.cumsum(counts) - counts).tolist(), strict=True)
    ]
    errors = [0 * e.reward if e.reward_error is None else e.reward_error for e in parts]
    finals = [0 * e.start if e.final_reward is None else e.final_reward for e in parts]
    accuracy = Accuracy(*np.max([each.accuracy for each in parts], axis=0).tolist())
    tables = Tables(
        first_choice=offsets("first_choice"),
        action=joined("action"),
        reward=joined("reward"),
        first_transition=offsets("first_transition"),
        target=np.concatenate(targets).astype(np.int32),
        probability=joined("probability"),
        transition_reward=None,
        terminal=joined("terminal"),
        start=joined("start") / len(parts),
        final_reward=np.concatenate(finals) if first.objective.stages else None,
        tracked={n: np.concatenate([e.tracked[n] for e in parts]) for n in first.tracked_names},
        reward_error=np.concatenate(errors),
        accuracy=accuracy._replace(denominator=0.0),
    )
    states = States(first.space, np.concatenate([each.states.keys for each in models]))
    return Model(first.name, first.objective, first.actions, states, tables)
