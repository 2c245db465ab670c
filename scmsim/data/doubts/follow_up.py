"""Signs of censored times that are not analysed as such, or of events that are misread."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from scmsim.data.covariates import numbers_or_none
from scmsim.data.doubts.sign import FALSE_ALARM, Sign, Verdict, option, unexplained_columns
from scmsim.data.leaks import unevenness
from scmsim.data.names import HARM, names_a_harm, words_of
from scmsim.data.outcomes import marks_no_event
from scmsim.data.regression import score_test
from scmsim.data.survival import martingale_residuals
from scmsim.data.trial import Trial
from scmsim.errors import listing
from scmsim.model.domain import Array
from scmsim.tables.columns import Column, key_of, truths

_GOOD_EVENT = re.compile(r"recover.*|discharged?|heal(ed|ing)|respon.*|remission|cured?|pregnan.*")
_EVENT = re.compile(
    rf"{HARM.pattern}|{_GOOD_EVENT.pattern}|status|cens.*|cnsr|alive|surviv.*|delta|[a-z]{{3,}}ed"
)
_FOLLOW_UP = re.compile(r"t|tt[ep]|fu|os|[pdre]fs|aval|(fu|surv|s)?time|follow.*|surv.*|person")
_ENTRY = re.compile(r"\b(t?entry|enter(ed)?|t?start|begin|left|trunc\w*|enrol\w*)\b|^t$|\bin$")
#: The least p-value at which the arms count as followed alike.
_EVEN = 0.01
_WITH_A_COMPETING_EVENT = 3
_UNIT = re.compile(r"(hour|hr|day|week|month|year|yr)s?|duration")
_AT_BASELINE = re.compile(
    r"age|old|baseline|prior|prev.*|since|before|pre|history|smok.*|pack|educ.*|school.*|birth|"
    r"diagnos.*|marital|married|employ.*|insur.*|enrol.*|treated|randomi.*|performance|per"
)


def censored_times(trial: Trial) -> Iterator[Sign]:
    """An excluded column counts too: a time of follow-up is recorded after treatment."""
    request, outcome = trial.origin.request, trial.origin.column(trial.origin.outcome)
    if "time" in request.stated:
        return
    for other in unexplained_columns(trial, also=request.exclude):
        is_status = trial.outcomes.binary or len(outcome.distinct) == _WITH_A_COMPETING_EVENT
        time, flag = (other, outcome) if is_status else (outcome, other)
        numbers = numbers_or_none(time) if _has(time, _FOLLOW_UP, _UNIT) else None
        is_flag = (flag is outcome or _has(flag, _EVENT)) and 2 <= len(flag.labels.keys) <= 3
        if numbers is None or (numbers < 0).any() or not is_flag:
            continue
        # If all who had no event were followed equally long, the event's rate is a fair risk.
        if flag is outcome and any(len(np.unique(numbers[flag.codes == c])) < 3 for c in range(2)):
            continue
        is_related = min(unevenness(time, c) for c in (flag.codes, trial.arm)) < FALSE_ALARM
        if is_related or (_is_plainly_timed(time, flag) and other.name not in request.exclude):
            if is_status and not trial.outcomes.binary:
                yield _averaged_status(time, flag)
                return
            reading: dict[str, object] = {"outcome": flag.name, "time": time.name}
            if flag is not outcome or request.good is None:
                reading |= {"good": _no_event(flag)}
            yield Sign(
                f"{time.name!r} looks like a time of follow-up, and {flag.name!r} like its event. "
                "Without time=, censoring is ignored, and a risk is that of an event "
                "during whatever follow-up each patient had.",
                {"as a time to an event": reading},
                f"If so, pass {option('outcome', flag.name)} and {option('time', time.name)}. If "
                f"not, pass {option('time', [])}.",
                Verdict.MENTION if flag is outcome and _is_even(trial, numbers) else Verdict.ASK,
            )
            return


def _averaged_status(time: Column, status: Column) -> Sign:
    return Sign(
        f"{time.name!r} looks like a time of follow-up, and the three values of {status.name!r} "
        "like codes for how it ended, whose mean means nothing.",
        {},
        f"If so, pass {option('time', time.name)} with event= and censored=. If they are amounts, "
        f"pass {option('time', [])}.",
        Verdict.ASK,
    )


def _is_even(trial: Trial, time: Array) -> bool:
    """Whether the arms were followed alike, so that their shares of events can be compared."""
    ends = (trial.outcomes.recorded == 0, trial.outcomes.recorded == 1)
    # The value that is taken for the event may be the censored one, as in a column called alive.
    censored = ends[1] if marks_no_event(trial.origin.outcome) else ends[0]
    rows = pd.DataFrame(
        {"time": time, "entry": -1, "weight": 1.0, "event": censored, "ended": censored}
    )
    residual = martingale_residuals(rows.dropna())
    arm = trial.arm[~np.isnan(time)]
    terms = (arm[:, None] == np.arange(1, len(trial.arms))) - trial.allocation[1:]
    return score_test(terms, residual[:, None]) > _EVEN


def late_entry(trial: Trial) -> Iterator[Sign]:
    """A column that all but never exceeds the time, by its name or against all chance."""
    request, follow_up = trial.origin.request, trial.outcomes.follow_up
    if follow_up is None or "entry" in request.stated:
        return
    named = [name for name in request.exclude if _ENTRY.search(" ".join(words_of(name)))]
    for column in unexplained_columns(trial, also=named):
        numbers = numbers_or_none(column) if len(column.distinct) > 1 else None
        if numbers is None or (numbers < 0).any() or column.missing.mean() > 0.5:
            continue
        known, late = numbers[~column.missing], np.count_nonzero(numbers > follow_up.time)
        by_chance = np.searchsorted(np.sort(follow_up.time), known).sum() / len(trial)
        is_named = _ENTRY.search(" ".join(words_of(column.name))) and late <= len(known) / 10
        # The time of another event, or on treatment, often ends with follow-up itself.
        is_unexplained = by_chance > 10 + 20 * late and np.mean(numbers == follow_up.time) < 0.05
        if is_named or (is_unexplained and column.missing.mean() < 0.1):
            yield Sign(
                f"{column.name!r} {'seldom' if late else 'never'} exceeds {request.time!r}, and "
                "looks like the time at which a patient's follow-up began. Nobody could be seen "
                "to have the event before then.",
                {"with late entry": {"entry": column.name}},
                f"If so, pass {option('entry', column.name)}. If all were followed from 0, pass "
                f"{option('entry', [])}.",
            )
            return


def unclear_event(trial: Trial) -> Iterator[Sign]:
    request, outcomes = trial.origin.request, trial.outcomes
    if request.time is None or not outcomes.labels:
        return
    flag, (events, rest) = trial.origin.column(request.outcome), _events_and_rest(trial)
    good = events if outcomes.event_is_good else rest
    is_welcome = _has(flag, _GOOD_EVENT) or any(_GOOD_EVENT.fullmatch(str(v).lower()) for v in good)
    is_flag = bool(truths(flag.labels.keys))
    is_disputed = not is_welcome if outcomes.event_is_good else is_welcome and not is_flag
    is_ambiguous = is_flag and _has(flag, re.compile("cens(or|oring)?|lost|ltfu|dropout"))
    seen = f"{outcomes.event} is taken for the event, and the other rows for censored times."
    if _has(flag, _GOOD_EVENT) and request.good is None:
        yield Sign(
            f"{flag.name!r} sounds like a good event, but by default an event is bad.",
            {"with it as good": {"good": events}},
            f"Pass {option('good', events[0])}, or {option('good', rest[0])} to keep the default.",
            Verdict.ASK,
        )
    elif request.event is request.censored is None and (
        is_disputed or (is_ambiguous and request.good is None)
    ):
        yield Sign(
            f"{seen} It may be the other way round.",
            {"the other way round": {"event": rest}},
            f"Say which it is, with {option('event', events[0])} or {option('event', rest[0])}.",
            Verdict.ASK,
        )


def blanks_for_no_event(trial: Trial) -> Iterator[Sign]:
    request, follow_up = trial.origin.request, trial.outcomes.follow_up
    for name in (request.outcome, str(request.time)):
        if follow_up and follow_up.event.all() and trial.left_out.get(f"no value for {name!r}"):
            yield Sign(
                f"Every row with a value for {name!r} had the event, so a blank may mean no event.",
                {},
                "Give those patients 0 for the event, and the time at which they were last seen. "
                "If nothing is known of them, remove their rows.",
                Verdict.ASK,
            )


def competing_events(trial: Trial) -> Iterator[Sign]:
    request = trial.origin.request
    rest = _events_and_rest(trial)[1]
    if request.time is None or request.censored is not None:
        return
    harms = [value for value in rest if names_a_harm(str(value))]
    if len(rest) < 2 and not harms:
        return
    likeliest = min(
        rest,
        key=lambda value: (not re.match("alive|cens|lost|no|0", key_of(value)), value in harms),
    )
    censored = [] if harms == rest else [likeliest]
    rivals = [value for value in rest if value not in censored]
    yield Sign(
        f"Besides the event, {request.outcome!r} holds {listing(rest)}. Each either only ends "
        "follow-up, or is a competing event, such as death from another cause.",
        {f"with {listing(rivals)} as competing": {"censored": censored}},
        f"Name those that only end follow-up, as in {option('censored', censored)}, or "
        f"{option('censored', rest)} if all do.",
    )


def _events_and_rest(trial: Trial) -> tuple[list[object], list[object]]:
    labels, count = list(trial.outcomes.labels), trial.outcomes.good_count
    good, others = labels[:count], labels[count:]
    return (good, others) if trial.outcomes.event_is_good else (others, good)


def _has(column: Column, *patterns: re.Pattern[str]) -> bool:
    """Whether a word of its name fits, so that days_to_death does and years_smoking does not."""
    words = words_of(column.name)
    fits = any(pattern.fullmatch(word) for pattern in patterns for word in words)
    return fits and not any(map(_AT_BASELINE.fullmatch, words))


def _is_plainly_timed(time: Column, flag: Column) -> bool:
    """By the names alone, for times that happen to be alike with and without the event."""
    is_bare = all(map(_UNIT.fullmatch, words_of(time.name))) or _has(time, HARM)
    is_event = _has(flag, HARM, _GOOD_EVENT, re.compile("status|cens.*|cnsr|alive"))
    return _has(time, _FOLLOW_UP) or (is_bare and is_event)


def _no_event(flag: Column) -> object:
    """The likeliest value for it. None leaves the choice to the reader of the outcome."""
    if truths(flag.labels.keys):
        return None
    return min(flag.labels.keys, key=lambda key: (not re.match("alive|cens|no", key), key))
