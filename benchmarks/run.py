"""Runs the benchmarks and rewrites docs/performance.md: python benchmarks/run.py [SECTION...]

With names of sections, only those are measured again. Needs the `bench` extra and an idle machine.
"""

import ast
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

from measuring import ROOT, run_process

from mdpspec.storage import replacing
from mdpspec.threads import cores

PAGE = ROOT / "docs" / "performance.md"
SECTIONS = {
    "solving": "Solving",
    "objectives": "Objectives, methods and policies",
    "building": "Building",
    "commands": "Commands",
    "shapes": "Other shapes of model",
    "simulating": "Environments",
    "learning": "Learners and fixed policies",
    "pulling": "Bandit agents",
    "running": "Experiments",
    "exchanging": "Import and export",
    "converting": "Conversions and comparisons",
    "drawing": "Pictures",
    "plotting": "Plots",
}
PACKAGES = ("numba", "numpy", "stormpy", "quantecon", "gymnasium")
OPENING = """# Performance

`python benchmarks/run.py` measures every figure on this page and rewrites it; it needs
`pip install ".[bench]"`. Each pair is measured side by side, and a ratio above 1 is in mdpspec's
favour. Times on shared machines drift by a fifth or more between runs.

Measured on {machine}, with Python {python}, {packages}.
"""


def opening() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    machine = f"{cores()} cores of {model[1] if model else platform.machine()}"
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return OPENING.format(machine=machine, python=platform.python_version(), packages=packages)


def section(name: str) -> str:
    """In a process of its own, since a child's peak memory starts at its parent's."""
    script = Path(__file__).with_name(f"{name}.py")
    output = run_process(sys.executable, script).output
    print(output, flush=True)
    table = "\n".join(line for line in output.splitlines() if line.startswith("|"))
    method = ast.get_docstring(ast.parse(script.read_text(encoding="utf-8"))).partition("\n\n")[2]
    parts = f"## {SECTIONS[name]}", f"`python benchmarks/{name}.py`", method, table
    return "\n\n".join(filter(None, parts)) + "\n"


def overview(texts: dict[str, str]) -> str:
    lines = [
        "| Section | Rows with a target | Missed | Geometric mean of their ratios |",
        "|---" * 4 + "|",
    ]
    for title, text in texts.items():
        ratios = re.findall(r"([\d.,e-]+)x \| [\d.]+x", text)
        mean = geometric_mean(float(ratio.replace(",", "")) for ratio in ratios)
        link = f"[{title}](#{title.lower().replace(',', '').replace(' ', '-')})"
        lines.append(f"| {link} | {len(ratios)} | {text.count('**missed**')} | {mean:.1f}x |")
    return "\n".join(lines) + "\n"


def main(names: list[str]) -> None:
    kept = re.split(r"\n(?=## )", PAGE.read_text(encoding="utf-8"))[1:] if PAGE.exists() else []
    texts = {text.partition("\n")[0].removeprefix("## "): text for text in kept}
    for name in names or SECTIONS:
        texts[SECTIONS[name]] = section(name)
        shown = {title: texts[title] for title in SECTIONS.values() if title in texts}
        page = [opening(), overview(shown), *shown.values()]
        with replacing(PAGE) as scratch:
            scratch.write_text("\n".join(page), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
