"""Puts a run's figures into the docs."""

import re
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from benchmarks import table

_PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
_FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)
_CONTENDERS = {"peer": ("KubernetesPodTrigger", "#d55e00"), "ours": ("SparkApplicationTrigger", "#0072b2")}
_PANELS = {
    "Requests a second": lambda trial: trial["idle"]["requests_per_second"],
    "CPU, % of a core": lambda trial: trial["idle"]["cores"] * 100,
    "Exit to event, median ms": lambda trial: trial["exit"]["median"] * 1000,
    "Memory per task, kB": lambda trial: trial["idle"]["bytes_per_task"] / 1000,
}


def publish(results):
    plot = _PAGE.with_suffix(".svg")
    text = f"![The cost of waiting]({plot.name})\n\n{table.markdown(results)}\n\n{results['setting']}\n"
    _PAGE.write_text(_FIGURES.sub(lambda _: text, _PAGE.read_text()))
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fixed", "font.size": 9}):
        _plot(results["waiting"]["trials"]).savefig(plot, metadata={"Date": None})


def _plot(trials):
    figure = Figure(figsize=(9, 2.9), layout="constrained")
    for axes, (title, figure_of) in zip(figure.subplots(1, len(_PANELS)), _PANELS.items(), strict=True):
        for who, (label, colour) in _CONTENDERS.items():
            own = [each for each in trials if each["who"] == who]
            axes.loglog([each["waiting"] for each in own], list(map(figure_of, own)), "o-", color=colour, label=label)
        axes.set(title=title, xlabel="Tasks waiting")
        axes.margins(0.12)
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
            axis.set_minor_locator(NullLocator())
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure
