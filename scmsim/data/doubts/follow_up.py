"""Signs of censored times that are not analysed as such, or of events that are misread."""

import re
from collections.abc import Iterator

import numpy as np

from scmsim.data.covariates import numbers_or_none
from scmsim.data.doubts.sign import FALSE_ALARM, Sign, option, unexplained_columns
from scmsim.data.leaks import unevenness
from scmsim.data.names import HARM, words_of
from scmsim.data.trial import Trial
from scmsim.errors import listing
from scmsim.tables.columns import Column, key_of, truths

_GOOD_EVENT = re.compile(r"recover.*|discharged?|heal(ed|ing)|respon.*|remission|cured?|pregnan.*")
_EVENT = re.compile(
    rf"{HARM.pattern}|{_GOOD_EVENT.pattern}|status|cens.*|cnsr|alive|surviv.*|delta|[a-z]{{3,}}ed"
)
_FOLLOW_UP = re.compile(r"t|tt[ep]|fu|os|[pdre]fs|aval|(fu|surv|s)?time|follow.*|surv.*|person")
_UNIT = re.compile(r"(hour|hr|day|week|month|year|yr)s?|duration")
_AT_BASELINE = re.compile(
    r"age|old|baseline|prior|prev.*|since|before|pre|history|smok.*|pack|educ.*|school.*|birth|"
    r"diagnos.*|marital|married|employ.*|insur.*|enrol.*|treated|randomi.*|performance|per"
)


def censored_times(trial: Trial) -> Iterator[Sign]:
    """An excluded column counts too: a time of follow-up is recorded after treatment."""
    request, outcome = trial.origin.request, trial.origin.column(trial.origin.outcome)
    if request.time is not None:
        return
    for other in unexplained_columns(trial, also=request.exclude):
        time, flag = (other, outcome) if trial.outcomes.binary else (outcome, other)
        numbers = numbers_or_none(time) if _has(time, _FOLLOW_UP, _UNIT) else None
        is_flag = (flag is outcome or _has(flag, _EVENT)) and 2 <= len(flag.labels.keys) <= 3
        if numbers is None or (numbers < 0).any() or not is_flag:
            continue
        # If all who had no event were followed equally long, the event's rate is a fair risk.
        if flag is outcome and any(len(np.unique(numbers[flag.codes == c])) < 3 for c in range(2)):
            continue
        is_related = min(unevenness(time, c) for c in (flag.codes, trial.arm)) < FALSE_ALARM
        if is_related or (_is_plainly_timed(time, flag) and other.name not in request.exclude):
            reading: dict[str, object] = {"outcome": flag.name, "time": time.name}
            if flag is not outcome or request.good is None:
                reading |= {"good": _no_event(flag)}
            yield Sign(
                f"{time.name!r} looks like a time of follow-up, and {flag.name!r} like its event. "
                "Censored times are not outcomes, and the effect here ignores censoring.",
                {"as a time to an event": reading},
                f"If so, pass {option('outcome', flag.name)} and {option('time', time.name)}. If "
                f"not, remove the column {other.name!r}"
                + ("." if is_related else f", or pass {option('exclude', [other.name])}."),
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
    is_ambiguous = is_flag and _has(flag, re.compile("cens(or|oring)?"))
    seen = f"{outcomes.event} is taken for the event, and the other rows for censored times."
    if _has(flag, _GOOD_EVENT) and request.good is None:
        yield Sign(
            f"{flag.name!r} sounds like a good event, but by default an event is bad.",
            {"with it as good": {"good": events}},
            f"Pass {option('good', events[0])}, or {option('good', rest[0])} to keep the default.",
        )
    elif request.event is None and (is_disputed or (is_ambiguous and request.good is None)):
        yield Sign(
            f"{seen} It may be the other way round.",
            {"the other way round": {"event": rest}},
            f"Say which it is, with {option('event', events[0])} or {option('event', rest[0])}.",
        )


def competing_events(trial: Trial) -> Iterator[Sign]:
    request = trial.origin.request
    events, rest = _events_and_rest(trial)
    if request.time is None or len(rest) < 2:
        return
    censored = _no_event(trial.origin.column(request.outcome))
    rivals = [value for value in rest if key_of(value) != censored]
    either = {f"with {listing(rivals)} as events too": {"event": events + rivals, "good": None}}
    yield Sign(
        f"{request.outcome!r} has several values besides the event, {listing(rest)}, and all are "
        "taken for censored times. If one is a competing event, such as death from another cause, "
        "the risks here are higher than the cumulative incidence, their difference may be wrong, "
        "and the hazard ratio is cause-specific.",
        {} if trial.outcomes.event_is_good else either,
        "Competing risks are not modelled. For the time to the first of several events, name them "
        "all with event= (--event). If these values only end follow-up, give them one value.",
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
