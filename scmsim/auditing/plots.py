"""An audit's pictures."""

import textwrap

import numpy as np

from scmsim.auditing.findings import CERTIFIED, STATUSES, Findings
from scmsim.io.figures import COLOURS, Picture, literal, plain_axes

_MOST_FEATURES = 12


def _scale(audit: Findings) -> tuple[int, str]:
    return (100, ", in percentage points") if audit._trial.outcomes.is_rate else (1, "")


def features_picture(audit: Findings) -> Picture:
    (factor, unit), count = _scale(audit), min(len(audit.features), _MOST_FEATURES)
    figure = Picture(figsize=(8.5, 1.2 + 0.25 * count), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True)
    for axes, kind, colour in zip(panels, ("predictive", "prognostic"), COLOURS, strict=False):
        top = audit.features[kind].nlargest(count)[::-1]
        axes.barh(range(count), factor * top, color=colour)
        names = [literal(textwrap.fill(name, 30, max_lines=1)) for name in top.index]
        axes.set_yticks(range(count), names)
        axes.set_title(kind.capitalize())
        plain_axes(axes, grid="x")
    figure.supxlabel(f"Standard deviation owed to the feature{unit}", fontsize="medium")
    return figure


def effects_picture(audit: Findings) -> Picture:
    (factor, unit), patients = _scale(audit), audit.patients
    figure = Picture(figsize=(8.5, 3.4), layout="constrained")
    axes, effects = figure.subplots(), factor * patients["effect"]
    average, low, high = factor * np.array(audit.average_effect)
    threshold = factor * audit.threshold
    edges = np.histogram_bin_edges([*effects, low, high, threshold], 60)
    # With an edge on the threshold, no bar mixes the two decisions.
    shift = (edges[0] - threshold) % (edges[1] - edges[0])
    edges = np.append(edges, 2 * edges[-1] - edges[-2]) - shift
    kinds = patients["status"].where(patients["supported"] | (patients["status"] != CERTIFIED))
    groups = [effects[kinds == CERTIFIED], effects[kinds.isna()]]
    groups += [effects[kinds == status] for status in STATUSES[1:]]
    names = ["certified and supported", "certified, but not supported", *STATUSES[1:]]
    colours = [COLOURS[0], COLOURS[5], COLOURS[3], COLOURS[7]]
    axes.axvspan(low, high, color=COLOURS[2], alpha=0.12, label="the average's 95% interval")
    axes.hist(groups, edges.tolist(), stacked=True, color=colours, label=names)
    axes.axvline(average, color=COLOURS[2], label="the average")
    axes.axvline(threshold, color="black", linestyle="--", label="the threshold")
    axes.set(xlabel=f"Each patient's estimated effect{unit}", ylabel="Patients")
    plain_axes(axes, grid="y")
    figure.legend(loc="outside right upper", frameon=False)
    return figure
