"""Draw the ratios of docs/figures.md, so that each stands once: python benchmarks/picture.py"""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"


def ratios():
    """By section, each row's first cell and the speeds in its last."""
    speed = (DOCS / "figures.md").read_text("utf-8").split("\n## ")[1]
    for section in speed.split("\n### ")[1:]:
        rows = [line.strip("| ").split(" | ") for line in section.splitlines() if line[:2] == "| "]
        found = {r[0].replace("`", ""): re.findall(r"([\d.]+)×", r[-1]) for r in rows[1:]}
        if found := {job: list(map(float, speeds)) for job, speeds in found.items() if speeds}:
            yield section.partition("\n")[0], found


def main():
    sections = dict(ratios())
    heights = [len(rows) + 0.6 for rows in sections.values()]
    figure = Figure((9.5, 0.8 + 0.2 * sum(heights) + 0.3 * len(heights)), layout="constrained")
    grid = figure.subplots(len(sections), sharex=True, height_ratios=heights)
    for axes, (title, rows) in zip(grid, sections.items(), strict=True):
        for place, speeds in enumerate(rows.values()):
            colours = ["#0072B2" if speed >= 1 else "#D55E00" for speed in speeds]
            axes.hlines([place] * len(speeds), 1, speeds, colours, alpha=0.4)
            axes.scatter(speeds, [place] * len(speeds), 22, colours)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_yticks(range(len(rows)), list(rows), fontsize=8)
        axes.set(xscale="log", ylim=(len(rows) - 0.3, -0.7))
        axes.set_title(title, loc="left", fontsize=10)
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="x", alpha=0.25)
    axes.set_xlabel("Our speed over the fastest peer's, with a point for each size")
    figure.savefig(DOCS / "pictures/speed.png", dpi=110)


if __name__ == "__main__":
    main()
