"""Signs that the outcome does not mean what the analysis takes it to mean."""

import re
import shlex
from collections.abc import Iterator, Sequence

import numpy as np

from scmsim.data.covariates import is_identifier, numbers_or_none
from scmsim.data.doubts.sign import Sign, Verdict, option
from scmsim.data.intervals import Z
from scmsim.data.leaks import Leaks
from scmsim.data.names import names_a_benefit, names_a_harm, words_of
from scmsim.data.request import Request
from scmsim.data.scores import Scores
from scmsim.data.trial import Trial
from scmsim.errors import listing
from scmsim.model.domain import Array

_CODE = re.compile(r"-[1-9]|-?(9+|9*[78]|77+|88+|99+\.9+)")
_UNKNOWN = re.compile(
    r"unk(nown)?|missing|lost.*|ltfu|n\W?[dke]\W?|no (data|answer|result)|pending|don.?t know|"
    r"not (done|known|recorded|assessed|available|evaluable|measured|applicable)|withdr[ae]wn?"
)
_HEAPED = {"free", "vfd", "vfds", "cost", "costs"}


def codes_for_missing(trial: Trial) -> Iterator[Sign]:
    request = trial.origin.request
    in_estimate = [request.outcome, *filter(None, [request.time]), *request.confounders]
    sheet = trial.origin.sheet
    named = {sheet.position(name): list(own) for name, own in request.missing.items()}
    for name in dict.fromkeys([*in_estimate, *request.features, *request.context]):
        if (known := named.get(sheet.position(name))) == []:
            continue
        found, count = _codes_in(trial, name, name in in_estimate and not known)
        if found:
            codes = [*(known or []), *found]
            reading = {"with those values missing": {"missing": {**request.missing, name: codes}}}
            words = shlex.quote(f"{name}={','.join(map(str, codes))}")
            yield Sign(
                f"{name!r} is {listing(found)} in {count:,} rows, unlike its other values. "
                "That looks like a code for a missing value.",
                reading if name in in_estimate else {},
                f"If it is, pass missing={ {**request.missing, name: codes}!r} (--missing "
                f"{words}). If they are real, pass missing={ {**request.missing, name: []}!r} "
                f"(--missing {shlex.quote(name + '=')}).",
                Verdict.ASK_IF_IT_MATTERS if name in in_estimate else Verdict.ASK,
            )


def _codes_in(trial: Trial, name: str, seeks_heaps: bool) -> tuple[Sequence[object], int]:
    """The values that may stand for a missing one, and how many rows have them."""
    request, column = trial.origin.request, trial.origin.column(name)
    if (numbers := numbers_or_none(column)) is None:
        labels = column.labels
        is_unknown = np.array([bool(_UNKNOWN.fullmatch(key)) for key in labels.keys])
        is_unknown &= name == request.outcome and request.time is None
        places = np.flatnonzero(is_unknown)
        return [labels.values[i] for i in places], int(np.isin(labels.codes, places).sum())
    known = numbers[~np.isnan(numbers)]
    # Follow-up often ends for all survivors on one day, and those who die have no days free.
    may_heap = name == request.time or bool(_HEAPED & set(words_of(name)))
    codes = stray_codes(known) or (far_heap(known) if seeks_heaps and not may_heap else [])
    return codes, int(np.isin(numbers, codes).sum())


def beyond_limits(trial: Trial) -> Iterator[Sign]:
    """`<2` lies from 0 to 2. `>100` may lie anywhere above, and a standard deviation is tried."""
    request = trial.origin.request
    if trial.outcomes.is_rate or not (column := trial.origin.column(request.outcome)).bounded.any():
        return
    values = trial.outcomes.values
    is_below = np.append([str(cell)[0] in "<≤" for cell in column.distinct], False)[column.codes]
    reach = np.where(is_below & (values > 0), values, values.std()) * column.bounded
    moved, found = Scores(trial, reach, is_outcome=False).by(), Scores(trial, values).by()
    if (moved.mean > (found.high - found.low) / (4 * Z)).any():
        yield Sign(
            f"{column.name!r} is beyond a limit in {column.bounded.sum():,} rows, such as "
            f"{column.distinct[column.codes[column.bounded.argmax()]]!r}, and the means depend on "
            "how far beyond.",
            {},
            "For the effect on the outcome as capped, write the limits as plain numbers. For the "
            "effect on the true values, use a censored regression, such as R's survreg.",
            Verdict.ASK,
        )


def named_for_a_harm(trial: Trial) -> Iterator[Sign]:
    if names_a_harm(trial.origin.outcome):
        yield from unclear_direction(trial)


def unclear_direction(trial: Trial) -> Iterator[Sign]:
    """For an analysis that chooses between the arms."""
    request, outcomes = trial.origin.request, trial.outcomes
    if has_direction(request) or (names_a_benefit(request.outcome) and request.time is None):
        return
    labels = outcomes.labels or ((0, 1) if outcomes.is_rate else ("higher", "lower"))
    sides = labels[: outcomes.good_count], labels[outcomes.good_count :]
    first, second = (side[0] if len(side) == 1 else list(side) for side in sides)
    yield Sign(
        f"Which way {request.outcome!r} is good cannot be told, and above {outcomes.meaning}.",
        {"the other way round": {"good": second}},
        f"Pass {option('good', first)} or {option('good', second)}.",
        Verdict.ASK,
    )


def has_direction(request: Request) -> bool:
    """An event is bad by default, which is plain where it is named for a harm."""
    has_event = request.time is not None or request.event is not None
    return request.good is not None or (has_event and names_a_harm(request.outcome))


def copies_of_outcome(trial: Trial) -> Iterator[Sign]:
    """Among the columns that are adjusted for. One that is in features= too is said to be sound."""
    request, leaks = trial.origin.request, Leaks(trial)
    roles = {"confounders": request.confounders, "strata": request.strata}
    for name in dict.fromkeys([*request.confounders, *request.strata]):
        column = trial.origin.column(name)
        is_copy = leaks.nearly_copies_outcome(column) or leaks.restates_outcome(column)
        if is_copy and not is_identifier(column) and name not in request.features:
            without = {role: tuple(n for n in names if n != name) for role, names in roles.items()}
            yield Sign(
                f"{name!r} all but copies the outcome. If it was recorded after treatment, to "
                "adjust for it hides the effect.",
                {"without it": without},
                "If it was, leave it out. If it was recorded before, name it in "
                f"{option('features', [*request.features, name])} too.",
            )


def stray_codes(numbers: Array) -> list[float]:
    """Values such as 999 or -9 that lie beyond a gap, or in a heap, at either end."""
    values, counts = np.unique(numbers, return_counts=True)
    # 7 and 8 are codes only beside a 9, or beyond a scale.
    is_past_scale = 9 in values[-1:] or (len(values) > 4 and (np.diff(values[:-1]) == 1).all())
    is_code = [
        bool(_CODE.fullmatch(f"{v:.15g}")) and (v not in (7, 8) or is_past_scale)
        for v in (*values[:3], *values[-3:])
    ]
    looks = dict(zip((*values[:3], *values[-3:]), is_code, strict=True))
    lower = next(
        (i for i, v in enumerate(values[:3]) if not (v < 0 and looks[v])), min(3, len(values))
    )
    upper = next(
        (i for i, v in enumerate(values[:-4:-1]) if not (v > 0 and looks[v])), min(3, len(values))
    )
    found: list[float] = []
    rest = values[lower : len(values) - upper]
    if len(rest) < 2:
        return found
    for own, heaps, reach in ((values, counts, lower), (values[::-1], counts[::-1], upper)):
        for size in range(reach, 0, -1):
            gap, heap, code = abs(own[size] - own[size - 1]), heaps[:size].sum(), own[size - 1]
            is_far = (
                gap > np.ptp(rest) / 2
                and gap > 1
                and (heap > 2 or abs(code) > 9 or gap > np.ptp(rest))
            )
            is_apart = gap > 3 * np.median(np.diff(rest)) or code < 0 <= own[size]
            # A full scale of whole numbers ends, and the code lies beyond a gap or below 0.
            steps = abs(np.diff(own[size:]))
            ends_scale = len(steps) >= 2 and (steps == 1).all() and heaps[size] >= 5
            is_below = code < 0 == own[size] and len(steps) >= 5 and 2 * heap >= heaps[size]
            is_beyond = ends_scale and heap >= 5 and (is_below or gap > 1)
            if (
                is_far
                or is_beyond
                or (is_apart and heap >= max(5, 3 * heaps[size : size + 3].max()))
            ):
                found += [int(v) if v % 1 == 0 else float(v) for v in own[:size]]
                break
    return found


def far_heap(numbers: Array) -> list[float]:
    """One repeated value, such as 0, that is further from the others than most of their range."""
    values, counts = np.unique(numbers, return_counts=True)
    if len(values) < 10:
        return []
    for end, rest in ((0, values[1:]), (-1, values[:-1])):
        if counts[end] >= 3 and abs(rest[end] - values[end]) > 0.75 * np.ptp(rest):
            return [int(values[end]) if values[end] % 1 == 0 else float(values[end])]
    return []
