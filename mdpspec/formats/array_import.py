"""A model from transition matrices, which are never made dense."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from mdpspec.arrays import Bools, Ints, Reals
from mdpspec.diagnostics import error
from mdpspec.formats import outside
from mdpspec.formats.rows import means, offsets
from mdpspec.model import Model
from mdpspec.tables import Tables

NAME = "arrays"
SUM_TOLERANCE = 1e-9
ROUNDING = 2.0**-52  # Dividing by a sum so near to 1 would bring it no nearer.


def from_arrays(
    P: Any,
    R: Any,
    *,
    discount: float = 1.0,
    horizon: int | None = None,
    average: bool = False,
    start: Any = None,
    terminal: Any = None,
    actions: Sequence[str] | None = None,
) -> Model:
    """A model in which `P[a]` is the S x S matrix of action a, dense or sparse.

    `R` is S x A, or S for a reward by state, or like `P` for a reward by transition. A row of zeros
    in `P[a]`, or a reward of -inf, means that the action is not offered. `start` is a state or a
    distribution (by default uniform); `terminal` is a mask or a list of states.
    """
    objective = outside.objective_of(discount, horizon, average, NAME)
    stack, tolerance = _stacked(P, "P")
    count, rewards = stack.shape[1], _rewards(R, stack)
    names, ends = outside.action_names(actions, stack.shape[0] // count), _mask(terminal, count)
    offered = (np.diff(stack.indptr).reshape(-1, count) > 0) & ~ends
    if not _is_sparse(rewards):
        offered &= rewards.reshape(-1, count) != -np.inf
    tables = _tables(stack, rewards, offered, names, tolerance)
    outside.check_offers(NAME, ~tables.terminal, ends)
    tables = tables._replace(start=outside.start_of(start, ends))
    return outside.model_of(NAME, objective, names, tables)


def _tables(stack: Any, rewards: Any, offered: Bools, names: list[str], tolerance: float) -> Tables:
    """The offered rows of the stack, checked; as yet without a start."""
    count, pairs = stack.shape[1], np.flatnonzero(offered.T)
    action = pairs - (state := pairs // len(names)) * len(names)
    matrix = stack[rows := action * count + state]
    outside.check_size(NAME, count, matrix.nnz)
    first = matrix.indptr.astype(np.int32)

    def fault(choice: int, finding: str) -> Exception:
        pair = f"in state {state[choice]}, action {names[action[choice]]}"
        return error(f"{pair} has {finding}", NAME)

    def entry_fault(entry: int, finding: str) -> Exception:
        return fault(int(np.searchsorted(first, entry, "right")) - 1, finding)

    paid = rewards[rows].data if _is_sparse(rewards) else None
    outside.check_chances(matrix.data, entry_fault)
    probability = _normalised(matrix.data, first, fault, tolerance)
    if paid is None:
        outside.check_rewards(reward := rewards[rows], fault)
    else:
        outside.check_rewards(paid, entry_fault)
        reward = means(paid, probability, first[:-1])
    varies = paid is not None and (paid != np.repeat(reward, np.diff(first))).any()
    return Tables(
        first_choice=offsets(widths := offered.sum(axis=0)),
        action=action.astype(np.int32),
        reward=reward,
        first_transition=first,
        target=matrix.indices.astype(np.int32, copy=False),
        probability=probability,
        transition_reward=paid if varies else None,
        terminal=widths == 0,
        start=np.zeros(0),
        final_reward=None,
        tracked={},
    )


def _stacked(arrays: Any, name: str) -> tuple[Any, float]:
    """The matrices, copied below each other without zeros or repeats; and the slack of a sum."""
    wanted = f"`{name}` must hold an S x S matrix of numbers for each action"
    try:
        matrices = [m.tocsr() if _is_sparse(m) else csr_array(np.asarray(m)) for m in arrays]
    except (TypeError, ValueError):
        raise error(wanted) from None
    if not matrices or any(matrix.dtype.kind not in "biuf" for matrix in matrices):
        raise error(wanted)
    for action, matrix in enumerate(matrices):
        if matrix.shape != (max(matrices[0].shape[-1], 1),) * 2:
            hint = "the action comes first; for states x actions x states, swap the first two axes"
            raise error(f"{wanted}; `{name}[{action}]` has the shape {matrix.shape}", hint=hint)
    stack = vstack(matrices, "csr", np.float64)
    stack.sum_duplicates()
    if not stack.data.all():
        stack.eliminate_zeros()
    is_single = any(matrix.dtype == np.float32 for matrix in matrices)
    return stack, outside.SINGLE_SUM_TOLERANCE if is_single else SUM_TOLERANCE


def _normalised(chances: Reals, first: Ints, fault: outside.Fault, tolerance: float) -> Reals:
    sums = np.add.reduceat(chances, first[:-1])
    for choice in np.flatnonzero(np.abs(sums - 1) > tolerance)[:1]:
        raise fault(choice, outside.wrong_sum(sums[choice]))
    if np.abs(sums - 1).max(initial=0) > ROUNDING:
        chances /= np.repeat(sums, np.diff(first))
    return chances


def _rewards(given: Any, stack: Any) -> Any:
    """A reward for each row of the stack; or a matrix with one for each of its entries."""
    count, actions = stack.shape[1], stack.shape[0] // stack.shape[1]
    given = given.toarray() if _is_sparse(given) and given.shape == (count, actions) else given
    is_listed = isinstance(given, Sequence) and any(map(_is_sparse, given))
    if is_listed or (table := outside.reals(given, "R")).ndim == 3:
        if (paid := _stacked(given, "R")[0]).shape == stack.shape:
            return _by_transition(paid, stack)
    elif table.shape == (count, actions):
        return table.T.ravel()
    elif table.shape == (count,):
        return np.tile(table, actions)
    raise error(f"`R` must have the shape ({count}, {actions}), ({count},) or that of `P`")


def _by_transition(paid: Any, stack: Any) -> Any:
    """The entries that pay -inf are removed from the stack."""
    entries = stack.tocoo()
    amounts = csr_array(paid)[entries.row, entries.col] if stack.nnz else np.zeros(0)
    stack.data[amounts == -np.inf] = 0
    stack.eliminate_zeros()
    amounts = amounts[amounts != -np.inf]
    return csr_array((amounts, stack.indices, stack.indptr), stack.shape)


def _is_sparse(given: Any) -> bool:
    return hasattr(given, "tocsr")


def _mask(terminal: Any, count: int) -> Bools:
    given = np.array(
        list(terminal) if isinstance(terminal, set) else [] if terminal is None else terminal
    )
    if given.dtype == np.bool_ and given.shape == (count,):
        return given
    if given.size and not (given.dtype.kind in "iu" and 0 <= given.min() <= given.max() < count):
        raise error(f"`terminal` must be {count} truth values, or states from 0 to {count - 1}")
    return np.isin(np.arange(count), given)
