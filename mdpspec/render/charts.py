"""Values and policies off the map: lines for one variable, heat maps for two, bars for a bandit."""

import re
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from mdpspec.render import figures, theme
from mdpspec.render.facets import Dimension, Facets
from mdpspec.render.figures import Canvas, plain, tidy, write
from mdpspec.render.overlay import Overlay, on_panel
from mdpspec.support.arrays import Array, Ints, Reals

MOST_BARS, MOST_TIES, MOST_NAMED_ACTIONS = 14, 20_000, 12
MOST_WITH_ACTION_TEXT, MOST_WITH_VALUE_TEXT = 26, 12  # Cells along a side.
FEW_LEVELS = 4  # Up to this many actions of a family get a legend, and more a colour bar.
MOST_WITH_TIES = 60  # Cells along a side.
CELL_COLOURS = [theme.tint(theme.category(n), 0.75 - 0.4 * (n >= 8)) for n in range(16)]
MOST_ARMS = 40


class ActionLevels:
    """A level for each action: its argument if all are one family, else its rank among the used."""

    def __init__(self, overlay: Overlay, states: Ints, unused: bool = False) -> None:
        """With `unused`, a model of few actions also lists those that the policy never takes."""
        assert overlay.weights is not None
        names = overlay.model.actions
        self.used = np.flatnonzero(overlay.weights[states].any(axis=0))
        if unused and len(names) <= 6:
            self.used = np.arange(len(names))
        parts = [re.fullmatch(r"(.+)\((-?\d+)\)", name) for name in names]
        families = {part and part[1] for part in parts}
        self.family = families.pop() if len(families) == 1 and len(names) > 2 else None
        self.names = [plain(theme.short(name, 24)) for name in names]
        self.level = np.searchsorted(self.used, np.arange(len(names))).astype(float)
        if self.family:
            self.level = np.array([float(part[2]) for part in parts if part])

    def chosen(self, weights: Array) -> Reals:
        """The level of each state's first likeliest action."""
        return np.where(weights.any(axis=-1), self.level[weights.argmax(axis=-1)], np.nan)


def draw_line(canvas: Canvas, overlay: Overlay, facets: Facets) -> None:
    """One variable: the values above a step chart of the policy."""
    assert facets.x is not None
    states, parts = facets.panels[0].states[0], _parts(canvas, overlay, 1)[::-1]
    all_axes = canvas.axes(len(parts), 1, (8.5, 1 + 2.6 * len(parts)), sharex=True)
    numbers = facets.x.numbers
    spaced = numbers is not None and (np.diff(numbers) > 0).all()
    x = numbers if spaced and numbers is not None else np.arange(len(states))
    for axes, part in zip(all_axes, parts, strict=True):
        tidy(axes)
        (_policy_steps if part == "policy" else _value_line)(axes, overlay, states, x)
        if spaced:
            axes.xaxis.set_major_locator(
                MaxNLocator(integer=x.dtype.kind != "f", steps=[1, 2, 5, 10])
            )
        else:
            _name_ticks(axes.xaxis, facets.x)
    all_axes[-1].set_xlabel(plain(facets.x.name))
    if canvas.given is None:
        canvas.figure.align_ylabels()
    canvas.title(overlay.title, facets.held, _shared_gain(overlay))


def _parts(canvas: Canvas, overlay: Overlay, panels: int) -> list[str]:
    """What to show. If the caller's axes hold only one part, that is the policy."""
    parts = ["policy"] * (overlay.weights is not None) + ["values"] * (overlay.values is not None)
    if _shared_gain(overlay):
        parts = ["policy"]
    return parts[: max(1, (canvas.room or 2 * panels) // panels)]


def _shared_gain(overlay: Overlay) -> str:
    """The gain as text, if all states have the same; a chart of it would be flat."""
    values, is_average = overlay.values, overlay.model.objective.average
    if values is None or overlay.weights is None or overlay.q is not None or not is_average:
        return ""
    return f"{overlay.label} {theme.number(values[0], 5)}" * np.allclose(
        values, values[0], 1e-6, 2e-6
    )


def _value_line(axes: Axes, overlay: Overlay, states: Ints, x: Ints) -> None:
    assert overlay.values is not None
    values, few = overlay.values[states], len(states) <= MOST_BARS
    values[overlay.model.tables.terminal[states] & (values == 0)] = np.nan
    finite = np.where(np.isfinite(values), values, np.nan)
    axes.set_ylabel(overlay.label)
    if overlay.q is not None:
        offered = np.flatnonzero(~np.isnan(overlay.q[states]).all(axis=0))
        for number, action in enumerate(offered[: len(theme.PALETTE)]):
            name = plain(theme.short(f" {overlay.model.actions[action]}"))
            colour = theme.category(number)
            axes.plot(x, overlay.q[states, action], color=colour, marker="o" * few, label=name)
        more = len(offered) > len(theme.PALETTE)
        title = f"the first of {len(offered):,} actions" if more else None
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), title=title)
        axes.set_ylabel(f"Q-{overlay.label}")
    elif few:
        bars = axes.bar(x, np.nan_to_num(finite), 0.6 * np.diff(x).min(), color=theme.BLUE)
        decimals = theme.decimals_for(values)
        axes.bar_label(bars, [theme.fixed(value, decimals) for value in values], padding=3)
        axes.margins(y=0.15)
    else:
        axes.plot(
            x, finite, color=theme.BLUE, linewidth=2 if len(x) <= 200 else 1, drawstyle="steps-mid"
        )
    if not few and np.isinf(values).any():
        axes.set_ylabel(f"{axes.get_ylabel()} (gaps: infinite)")


def _policy_steps(axes: Axes, overlay: Overlay, states: Ints, x: Ints) -> None:
    assert overlay.weights is not None
    actions, weights = ActionLevels(overlay, states, unused=True), overlay.weights[states]
    chosen, marker = actions.chosen(weights), "o" * (len(states) <= 30)
    if np.count_nonzero(np.diff(chosen)) > max(100, len(x) / 4):  # Steps would only be a smear.
        axes.plot(x, chosen, ".", color=theme.RED, rasterized=len(x) > MOST_TIES)
    else:
        axes.plot(x, chosen, color=theme.RED, linewidth=2, drawstyle="steps-mid", marker=marker)
    rows, others = np.nonzero(weights)
    extra = actions.level[others] != chosen[rows]
    if 0 < extra.sum() <= MOST_TIES:
        label = "as good" if weights.dtype == bool else "also taken"
        points = x[rows[extra]], actions.level[others[extra]]
        axes.plot(*points, ".", color=theme.MUTED, label=label, markersize=8 if marker else 5)
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), handletextpad=0, borderpad=0)
    axes.set_ylabel(plain(actions.family or "action"))
    if actions.family:
        axes.yaxis.set_major_locator(
            MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
        )
    else:
        ticked = actions.used[:: max(1, len(actions.used) // MOST_NAMED_ACTIONS)]
        axes.set_yticks(actions.level[ticked], [actions.names[action] for action in ticked])
        axes.set_ylim(-0.5, len(actions.used) - 0.5 + (not len(actions.used)))


def _name_ticks(axis: XAxis | YAxis, along: Dimension) -> None:
    places = np.arange(along.size)
    if along.numbers is not None and along.size > 12:
        numbers = along.numbers
        wanted = MaxNLocator(integer=True, steps=[1, 2, 5, 10]).tick_values(
            min(numbers), max(numbers)
        )
        round_ones = np.flatnonzero(np.isin(numbers, wanted))
        places = round_ones if len(round_ones) > 2 else places[:: -(-along.size // 10)]
    elif along.size > 32:
        places = places[:: -(-along.size // 16)]
    labels = [plain(along.label(place)) for place in places.tolist()]
    crowded = isinstance(axis, XAxis) and sum(map(len, labels)) > 50
    axis.set_ticks(places, labels, rotation=90 * crowded, fontsize=8 if len(labels) > 14 else 10)


def draw_heat_maps(canvas: Canvas, overlay: Overlay, facets: Facets) -> None:
    """Two variables: the policy and the values, with a column for each slice."""
    x, y, count = facets.x, facets.y, len(facets.panels)
    assert x is not None and y is not None
    parts = _parts(canvas, overlay, count)
    across = len(parts) if count == 1 and y.size * 4 > x.size else count
    width = 9.0 if across == 1 and y.size * 4 <= x.size else min(5.0, 13 / across)
    height = np.clip(width * y.size / x.size, 1.2, 4.6 if count == 1 else 3.8)
    inches = across * (width + 0.7) + 1.3, count * len(parts) // across * (height + 0.8) + 0.5
    all_axes = canvas.axes(count * len(parts), across, inches)
    for number, part in enumerate(parts):
        row = all_axes[number * count :][:count]
        (_policy_cells if part == "policy" else _value_cells)(row, overlay, facets)
        for axes, panel in zip(row, facets.panels, strict=True):
            title = ", ".join(filter(None, [part * (len(parts) > 1), panel.title]))
            axes.set(
                xlabel=plain(x.name),
                ylabel=plain(y.name) * (all_axes.index(axes) % across == 0),
                title=plain(title),
            )
            axes.spines[:].set_visible(False)
            axes.tick_params(length=0)
            _name_ticks(axes.xaxis, x)
            _name_ticks(axes.yaxis, y)
            rows, columns = np.nonzero(_informative(overlay, panel.states))
            axes.set_xlim(columns.min() - 0.5, columns.max() + 0.5)
            axes.set_ylim(rows.min() - 0.5, rows.max() + 0.5)
    canvas.title(overlay.title, facets.held, _shared_gain(overlay))


def _informative(overlay: Overlay, states: Ints) -> Array:
    """The cells that have something to show."""
    going = ~on_panel(overlay.model.tables.terminal, states, True)
    if overlay.values is not None:
        going |= on_panel(overlay.values, states, 0) != 0
    return going if going.any() else states >= 0


def _cells(axes: Axes, colours: Array) -> None:
    rows, columns, _ = colours.shape
    axes.imshow(colours, origin="lower", aspect="auto", interpolation="nearest")
    if max(rows, columns) <= 40:
        axes.hlines(np.arange(1, rows) - 0.5, -0.5, columns - 0.5, theme.PAPER, linewidth=0.6)
        axes.vlines(np.arange(1, columns) - 0.5, -0.5, rows - 0.5, theme.PAPER, linewidth=0.6)


def _value_cells(row: list[Axes], overlay: Overlay, facets: Facets) -> None:
    assert overlay.values is not None
    all_values = np.where(
        overlay.model.tables.terminal & (overlay.values == 0), np.nan, overlay.values
    )
    shown = all_values[facets.states()]
    scale, decimals = figures.scale_for(shown, diverging=True), theme.decimals_for(shown)
    for axes, panel in zip(row, facets.panels, strict=True):
        values = on_panel(all_values, panel.states)
        _cells(axes, colours := figures.colours_of(scale, values))
        if max(values.shape) <= MOST_WITH_VALUE_TEXT:
            for (y, x), value in np.ndenumerate(values):
                ink = theme.ink_on(colours[y, x])
                write(axes, x, y, theme.fixed(value, decimals), 0.28, color=ink)
    figures.colour_bar(row, scale, overlay.label, aspect=_bar_aspect(facets))


def _bar_aspect(facets: Facets) -> int:
    rows, columns = facets.panels[0].states.shape
    return 22 if rows * 4 > columns else 8


def _policy_cells(row: list[Axes], overlay: Overlay, facets: Facets) -> None:
    assert overlay.weights is not None
    actions = ActionLevels(overlay, facets.states())
    levels = actions.level[actions.used]
    named = len(levels) <= (FEW_LEVELS if actions.family else len(CELL_COLOURS))
    scale = _level_scale(levels)
    all_weights = [on_panel(overlay.weights, panel.states, 0) for panel in facets.panels]
    for axes, weights in zip(row, all_weights, strict=True):
        chosen = actions.chosen(weights)
        colours, acting = figures.colours_of(scale, chosen), ~np.isnan(chosen)
        if named:
            table = np.array([*map(theme.channels, CELL_COLOURS)])
            colours[acting] = table[np.searchsorted(actions.used, weights.argmax(axis=-1)[acting])]
        _cells(axes, colours)
        if max(chosen.shape) <= MOST_WITH_ACTION_TEXT and len(levels) > FEW_LEVELS:
            for y, x in np.argwhere(acting):
                name = _brief(overlay.model.actions[weights[y, x].argmax()])
                write(axes, x, y, name, 0.48, color=theme.ink_on(colours[y, x]))
    _mark_ties(row, all_weights)
    if named:
        _action_key(row[-1], actions)
    else:
        _action_bar(row, actions, scale, facets)


def _brief(action: str) -> str:
    """An action's argument, or the start of its name."""
    brief = action.partition("(")[2].removesuffix(")") or action[:2]
    return theme.short(brief, 4).replace("-", "\N{MINUS SIGN}")


def _mark_ties(row: list[Axes], all_weights: list[Array]) -> None:
    has_ties = False
    for axes, weights in zip(row, all_weights, strict=True):
        if max(weights.shape[:2]) <= MOST_WITH_TIES:
            rows, columns = np.nonzero(np.count_nonzero(weights, axis=-1) > 1)
            has_ties |= bool(len(rows))
            axes.plot(columns + 0.3, rows + 0.3, ".", color=theme.INK, markersize=4)
    if has_ties:
        note = "• another action too"
        row[-1].annotate(note, (1, 1.01), xycoords="axes fraction", ha="right", va="bottom", size=8)


def _action_key(axes: Axes, actions: ActionLevels) -> None:
    names = [f" {actions.names[action]}" for action in actions.used]
    patches = [Patch(color=colour) for colour in CELL_COLOURS[: len(names)]]
    axes.legend(patches, names, loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1)


def _action_bar(
    row: list[Axes], actions: ActionLevels, scale: ScalarMappable, facets: Facets
) -> None:
    ticks, label = MaxNLocator(integer=True), actions.family or "action"
    names = [actions.names[action] for action in actions.used]
    form = None if actions.family else _formatter(names)
    figures.colour_bar(row, scale, label, ticks=ticks, format=form, aspect=_bar_aspect(facets))


def _level_scale(levels: Reals) -> ScalarMappable:
    low, high = theme.span(levels)
    if low < 0 < high:
        return ScalarMappable(CenteredNorm(0, max(-low, high)), figures.ramp(theme.DIVERGING))
    return ScalarMappable(Normalize(low, high), figures.ramp(("#fdf0e0", *theme.DIVERGING[1::-1])))


def _formatter(names: Sequence[str]) -> FuncFormatter:
    return FuncFormatter(lambda at, _: names[round(at)] if 0 <= round(at) < len(names) else "")


def draw_arms(canvas: Canvas, overlay: Overlay, facets: Facets) -> None:
    """A panel for each state, with a bar for each action: its Q-value, or else its mean reward."""
    model, states = overlay.model, facets.states().tolist()
    most = max(len(model.tables.choices(state)) for state in states)
    across = len(states) if len(states) <= 3 else -(-len(states) // 2)
    height = -(-len(states) // across) * (0.9 + 0.36 * min(most, MOST_ARMS)) + 0.7
    all_axes = canvas.axes(len(states), across, (4.5 + 2.7 * across, height), sharex=True)
    for axes, state in zip(all_axes, states, strict=True):
        _bars(axes, overlay, state)
        axes.set_title(plain(theme.short(str(model.states[state]))) * (len(states) > 1))
    if overlay.weights is not None and canvas.given is None:
        key = [Patch(color=theme.BLUE)], ["chosen"]
        canvas.figure.legend(*key, loc="outside lower right", handlelength=1, borderpad=0)
    cut = f"the best {MOST_ARMS} of {most:,} actions" * (most > MOST_ARMS)
    canvas.title(overlay.title, facets.held, cut)


def _bars(axes: Axes, overlay: Overlay, state: int) -> None:
    model, choices = overlay.model, overlay.model.tables.choices(state)
    offered, sign = model.tables.action[choices], model.objective.sign
    heights, label = sign * model.tables.reward[choices], f"mean {model.objective.reward_word}"
    if overlay.q is not None:
        heights, label = overlay.q[state, offered], f"Q-{overlay.label}"
    shown = np.sort(np.argsort(-sign * heights, kind="stable")[:MOST_ARMS])
    offered, heights = offered[shown], heights[shown]
    picked = np.ones(len(offered)) if overlay.weights is None else overlay.weights[state, offered]
    colours = np.where(picked > 0, theme.BLUE, theme.tint(theme.MUTED, 0.45))
    places, decimals = range(len(offered)), theme.decimals_for(heights)
    bars = axes.barh(places, np.where(np.isfinite(heights), heights, 0), 0.68, color=colours)
    axes.bar_label(bars, [theme.fixed(value, decimals) for value in heights], padding=4)
    axes.set_yticks(places, [plain(theme.short(model.actions[action])) for action in offered])
    axes.set(xlabel=plain(label), ylim=(len(offered) - 0.4, -0.6), xmargin=0.15)
    axes.axvline(0, color=theme.MUTED, linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
