"""From the tally of an entrant's runs to its result."""

from typing import Any

import numpy as np

from mdpspec.agents.arena import Arena
from mdpspec.agents.layout import is_endless
from mdpspec.agents.lineup import Entrant, is_fixed
from mdpspec.agents.loop import CUT, EPISODES, OPTIMAL, REGRET, REWARD, STEPS
from mdpspec.agents.results import Curve, Result
from mdpspec.agents.tallies import Moments, Tally, Totals
from mdpspec.core.model import Model
from mdpspec.support.arrays import Reals
from mdpspec.support.diagnostics import counted


def summarise(
    arena: Arena, entrant: Entrant, params: dict[str, Any], tally: Tally, seed: int, given: Model
) -> Result:
    """`params` are the swept parameters of the arena's model, which was made from `given`."""
    model, totals, sign = arena.model, tally.totals(), arena.model.objective.sign
    finished, whole = totals.finished.sum(axis=0), totals.whole.sum(axis=0)
    episodes, runs = finished[EPISODES] or np.nan, len(totals.whole)
    regret, worth = _known(whole[REGRET] / runs), Moments.of(totals.worths[:, -1]).mean
    per_step = Moments.of(totals.whole[:, REWARD] / totals.whole[:, STEPS])
    params, returns = qualified(params, entrant), tally.returns()
    tracked = zip(model.tracked_names, finished[REWARD + 1 :] / episodes, strict=True)
    first = tally.first
    return Result(
        agent=entrant.name,
        settings=params | entrant.settings,
        swept=params | entrant.swept,
        seed=seed,
        runs=runs,
        steps=int(whole[STEPS]),
        episodes=int(finished[EPISODES]),
        truncated=int(finished[CUT]),
        time_limit=arena.layout.time_limit or None,
        mean_return=_known(sign * finished[REWARD] / episodes),
        standard_error=_known(_return_error(arena, entrant, totals)),
        mean_steps=_known(finished[STEPS] / episodes),
        mean_reward=float(sign * whole[REWARD] / whole[STEPS]) + 0.0,
        reward_error=_known(per_step.standard_error()),
        regret=regret,
        optimal_share=None if regret is None else float(whole[OPTIMAL] / whole[STEPS]),
        policy_value=_known(worth[0]),
        policy_return=_known(worth[1]),
        optimal_value=_known(totals.optimal_value.mean()),
        tracked={name: _known(amount) for name, amount in tracked},
        notes=_notes(arena, int(finished[CUT])),
        axis="step" if arena.layout.by_step else "episode",
        curves=_curves(arena, entrant, tally, totals),
        model=model,
        returns=None if returns is None else sign * returns + 0.0,
        given_model=given,
        policy=entrant.source if is_fixed(entrant) else first and first.policy,
        q=first and first.q,
    )


def qualified(params: dict[str, Any], entrant: Entrant) -> dict[str, Any]:
    """The parameters under names that none of the entrant's options has."""
    return {f"spec.{k}" if k in entrant.settings else k: value for k, value in params.items()}


def _known(value: Any) -> float | None:
    return None if np.isnan(value) else float(value) + 0.0


def _return_error(arena: Arena, entrant: Entrant, totals: Totals) -> float:
    """From the spread between runs; between episodes if those are alike, or all there is."""
    counts, sums = totals.finished[:, EPISODES], totals.finished[:, REWARD]
    runs, episodes = len(counts), counts.sum()
    if episodes < 2:
        return np.nan
    mean = sums.sum() / episodes
    if runs > 1 and (arena.model.has_drawn_params or not is_fixed(entrant)):
        return float(np.sqrt(((sums - mean * counts) ** 2).sum() * runs / (runs - 1)) / episodes)
    means, within = totals.spread.T
    squares = within.sum() + counts @ (means - counts @ means / episodes) ** 2
    return float(np.sqrt(squares / (episodes * (episodes - 1))))


def _curves(arena: Arena, entrant: Entrant, tally: Tally, totals: Totals) -> dict[str, Curve]:
    marks = arena.layout.marks
    curves = {name: _curve(marks, moments) for name, moments in tally.curves.items()}
    checkpoints = marks[np.array(arena.layout.checkpoints) - 1]
    for name, values in zip(("policy_value", "policy_return"), totals.worths.T, strict=True):
        if not (is_fixed(entrant) or np.isnan(values).all()):
            curves[name] = _curve(checkpoints, Moments.of(values.T))
    return curves


def _curve(x: Any, moments: Moments) -> Curve:
    mean: Reals = moments.mean + 0.0
    return Curve(x.copy(), mean, moments.standard_error())


def _notes(arena: Arena, truncated: int) -> list[str]:
    notes = [arena.truth.note] if arena.truth.note else []
    if truncated and arena.layout.is_limit_ours:
        limit = counted(arena.layout.time_limit, "step")
        if is_endless(arena.model, arena.built):
            notes.append(f"nothing ends an episode, so each was cut after {limit}")
        else:
            notes.append(f"cut {counted(truncated, 'episode')} that had not ended after {limit}")
    return notes
