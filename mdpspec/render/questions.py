"""Charts of a total's distribution, a trace, the long run, breakpoints, strategies and draws."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from mdpspec.render import figures, theme
from mdpspec.render.figures import Canvas, plain, tidy
from mdpspec.support.arrays import Reals

if TYPE_CHECKING:
    from mdpspec.questions.breakpoints import PolicyRange
    from mdpspec.questions.draws import Sample
    from mdpspec.questions.risk import Distribution
    from mdpspec.questions.traces import Marginal, Trace

MOST_PANELS, MOST_LINES, MOST_BARS = 6, 8, 80


def _text(name: str) -> str:
    return plain(theme.short(name, 30))


def _entry(name: str) -> str:
    return " " + _text(name)  # Matplotlib hides labels that begin with `_`.


@contextmanager
def _panels(canvas: Canvas, count: int, title: str) -> Iterator[list[Axes]]:
    across = 2 if count == 4 else min(count, 3)
    inches = (7.5, 4.6) if count == 1 else (4.6 * across, 3.5 * -(-count // across) + 0.4)
    with figures.styled():
        made = canvas.axes(count, across, inches)
        for axes in made:
            tidy(axes)
        yield made
        canvas.title(title)


def draw_distribution(
    canvas: Canvas, found: "Distribution", level: float, name: str, label: str
) -> Canvas:
    low, high = found._replace(high_is_bad=False), found._replace(high_is_bad=True)
    edge, rare = found.quantile(level), min(level / 10, 1e-4)
    shown = (found.values >= low.quantile(rare)) & (found.values <= high.quantile(rare))
    values, heights = found.values[shown], found.probabilities[shown]
    span = float(np.ptp(values)) or 1.0
    width = 0.8 * max(float(np.diff(values).min(initial=span / 8)), span / 150)
    if len(values) > MOST_BARS:
        step, gaps = span / 60, np.diff(values) / (unit := np.diff(values).min())
        if np.allclose(gaps, gaps.round()):  # On a lattice, each bar must take as many points.
            step = np.ceil(step / unit) * unit
        bars = ((values - values[0]) / step + 1e-9).astype(int)
        heights = np.bincount(bars, heights).astype(float)
        values, width = values[0] + step * (np.arange(len(heights)) + 0.5), 0.92 * step
    with _panels(canvas, 1, f"{theme.short(name)}: the distribution of the total") as (axes,):
        is_bad = values >= edge if found.high_is_bad else values <= edge
        axes.bar(values, heights, width, color=np.where(is_bad, theme.ORANGE, theme.BLUE))
        for what, at, dashes in (
            ("mean", found.mean, "-"),
            (f"edge of the worst {100 * level:g}%", edge, "--"),
            (f"mean of the worst {100 * level:g}%", found.cvar(level), ":"),
        ):
            axes.axvline(at, color=theme.INK, ls=dashes, label=f"{what}: {theme.number(at, 4)}")
        axes.set(xlabel=plain(label), ylabel="probability")
        axes.margins(y=0.3)
        axes.legend(loc="best", frameon=True, edgecolor="none", framealpha=0.9)
    return canvas


def draw_trace(canvas: Canvas, trace: "Trace", name: str) -> Canvas:
    room = canvas.room or MOST_PANELS
    amounts = list(trace.figures.items())[: max(room - len(trace.variables), room // 2)]
    variables = list(trace.variables.items())[: room - len(amounts)]
    with _panels(canvas, len(variables) + len(amounts), f"{theme.short(name)}: trace") as made:
        for axes, (variable, marginal) in zip(made, variables, strict=False):
            _over_time(axes, variable, marginal)
        for axes, (figure, series) in zip(made[len(variables) :], amounts, strict=True):
            axes.plot(series, color=theme.BLUE, marker="o" * (len(series) < 40), markersize=3)
            axes.set_ylabel(f"{_text(figure)} in the step")
        for axes in made:
            axes.set_xlabel("step")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return canvas


def _over_time(axes: Axes, name: str, marginal: "Marginal") -> None:
    """A line for each of a few values; else the mean and the middle 90% of many numbers."""
    mean, shares = marginal.mean(), marginal.shares
    if mean is not None and len(marginal.values) > MOST_LINES:
        cumulative, values = shares.cumsum(axis=1), np.array(marginal.values)
        low, high = (values[(cumulative >= p * cumulative[:, -1:]).argmax(1)] for p in (0.05, 0.95))
        steps = np.arange(len(mean))
        axes.fill_between(
            steps, low, high, np.isfinite(mean), color=theme.RAMP[1], label="middle 90%"
        )
        axes.plot(mean, color=theme.BLUE, label="mean")
        axes.set_ylabel(_text(name))
    else:
        for number, at in enumerate(np.sort(np.argsort(-shares.max(axis=0))[:MOST_LINES])):
            label = _entry(marginal.labels[at])
            axes.plot(shares[:, at], color=theme.category(number), label=label)
        axes.set_ylabel(f"share by {_text(name)}")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=True, edgecolor="none")


def draw_ranges(
    canvas: Canvas, ranges: Sequence["PolicyRange"], parameter: str, curve: Reals
) -> Canvas:
    """`curve` has rows of a setting and its optimal value."""
    model = ranges[0].solution.model
    with _panels(canvas, 1, f"{theme.short(model.name)}: one band for each policy") as (axes,):
        whole = ranges[-1].high - ranges[0].low
        for number, each in enumerate(ranges):
            axes.axvspan(each.low, each.high, color=theme.RAMP[number % 2], linewidth=0)
            if each.high - each.low > whole / 40:
                place = (each.low + each.high) / 2, 0.97
                above = axes.get_xaxis_transform()
                axes.text(*place, str(number + 1), transform=above, ha="center", va="top")
        axes.plot(*curve.T, color=theme.INK)
        axes.set(xlabel=_text(parameter), ylabel=f"optimal {theme.value_word(model)}", xmargin=0)
        axes.margins(y=0.12)
    return canvas


def draw_strategies(canvas: Canvas, name: str, values: Mapping[str, float], label: str) -> Canvas:
    with _panels(canvas, 1, theme.short(name)) as (axes,):
        finite = np.nan_to_num([*values.values()], posinf=0, neginf=0)
        bars = axes.bar(range(len(values)), finite, 0.6, color=theme.BLUE)
        axes.bar_label(bars, [theme.number(each, 5) for each in values.values()], padding=3)
        axes.set_xticks(range(len(values)), map(_text, values))
        axes.set_ylabel(label)
        axes.margins(y=0.1)
    return canvas


def draw_plane(
    canvas: Canvas,
    name: str,
    points: Mapping[str, tuple[Reals, Reals]],
    labels: tuple[str, str],
    frontier: Sequence[str],
) -> Canvas:
    """The cost-effectiveness plane. Each strategy has a cost and an effect for each draw."""
    with _panels(canvas, 1, theme.short(name)) as (axes,):
        means = {policy: (effect.mean(), cost.mean()) for policy, (cost, effect) in points.items()}
        line = np.reshape(sorted(means[each] for each in frontier), (-1, 2))
        axes.plot(*line.T, color=theme.INK, linewidth=1, label=_entry("efficient frontier"))
        for number, (policy, (cost, effect)) in enumerate(points.items()):
            colour = theme.category(number)
            axes.scatter(effect, cost, 7, colour, alpha=0.3, linewidths=0)
            axes.plot(*means[policy], "o", color=colour, mec=theme.INK, ms=9, label=_entry(policy))
        axes.set(xlabel=_text(labels[1]), ylabel=_text(labels[0]))
        axes.legend()
    return canvas


def draw_sample(canvas: Canvas, sample: "Sample", name: str) -> Canvas:
    title = f"{theme.short(name)}: {len(sample.values):,} draws"
    with _panels(canvas, 1, title) as (axes,):
        edges = np.linspace(*theme.span(sample.values), 41).tolist()
        for number, share in enumerate(sample.best_shares()):
            best = f", best in {share:.0%}" * (len(sample.policies) > 1)
            label, values = _entry(sample.policies[number]) + best, sample.values[:, number]
            colour = theme.category(number)
            axes.hist(values[np.isfinite(values)], edges, color=colour, alpha=0.55, label=label)
        axes.set(xlabel="cost" if sample.minimise else "value", ylabel="draws")
        axes.legend()
    return canvas
