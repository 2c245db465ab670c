"""Parse a trial's outcome: which of its values are good, and which is the event."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from scmsim.data.covariates import merged_truths
from scmsim.data.names import words_of
from scmsim.data.request import several
from scmsim.data.trial import Arms, Origin, Outcomes
from scmsim.errors import ScmsimError, listing
from scmsim.model.domain import Array
from scmsim.tables.columns import Column, key_of, truths

_DIRECTIONS = {"higher": 1.0, "high": 1.0, "lower": -1.0, "low": -1.0}
_NO_EVENT = {"censored", "cnsr", "alive", "survived", "free"}


def outcomes_of(origin: Origin) -> Outcomes:
    request, column = origin.request, origin.column(origin.outcome)
    event, meanings = request.event, truths(column.labels.keys)
    if event is None and request.censored is not None:
        event = _uncensored(column, request.censored)
    if event is None and request.time is not None and meanings:
        event = int(not marks_no_event(column.name))
    if event is None:
        is_timed = request.time is not None and request.good is None
        return _parsed(origin, request.good, "event" if is_timed else "good")
    if request.time is not None and meanings and meanings == truths([key_of(event)]):
        return Outcomes(
            np.zeros(len(column.codes)), True, 1.0, "", (), f"{column.name} = {event}", False
        )
    marked = _parsed(origin, event, "event")
    events, others = marked.labels[: marked.good_count], marked.labels[marked.good_count :]
    found = _parsed(origin, others if request.good is None and others else request.good, "good")
    if not marked.binary or np.ptp(abs(found.values - marked.values)):
        raise ScmsimError(
            f"event= (--event) names values of {column.name!r}. good= (--good) then names either "
            "those, if the event is good, or all the others. It may be left out."
        )
    text = f"{column.name} = {' or '.join(map(repr, events[:8]))}"
    return replace(found, event=text, event_is_good=bool(found.values[0] == marked.values[0]))


def among(column: Column, values: Any) -> Array:
    """Whether each row holds one of these values, or of a list of them between commas."""
    known = Arms.of(merged_truths(column)[1])
    places = [known.find(key) for key in _good_keys(column, values)]
    if None in places:
        raise ScmsimError(
            f"censored= (--censored) is {values!r}, but {column.name!r} holds "
            f"{listing(column.labels.values, 8)}. Name those that only end follow-up."
        )
    return np.isin(merged_truths(column)[0], np.array(places, int))


def _uncensored(column: Column, censored: Any) -> Any:
    others = merged_truths(column.only(~among(column, censored)))[2]
    if len(others) != 1:
        raise ScmsimError(
            f"Besides the censored times, {column.name!r} holds {listing(others, 8)}. Name the "
            "event with event= (--event). The other values then compete with it."
        )
    return others[0]


def marks_no_event(name: str) -> bool:
    """Whether its 1 is a censored time. A column called cens or censor is often the other way."""
    return bool(_NO_EVENT & set(words_of(name)))


def _parsed(origin: Origin, good: Any, option: str) -> Outcomes:
    """`good` are the values that the `option` names."""
    column = origin.column(origin.outcome)
    wanted = _good_keys(column, good)
    labels = origin.sheet.labels_of(origin.outcome)
    if labels and set(wanted) <= _DIRECTIONS.keys() and not truths(column.labels.keys):
        column = origin.sheet.coded(origin.outcome).only(origin.kept)
    elif labels and not set(wanted) <= set(column.labels.keys):
        wanted = [key_of(labels.get(key, key)) for key in wanted]
    if column.is_numeric and len(column.distinct) > 50:
        return _amounts(column, wanted, good)
    codes, keys, values = merged_truths(column)
    if len(keys) == 1:
        raise ScmsimError(
            f"Every patient has {column.name} = {values[0]!r}, so there is nothing to compare."
        )
    if (meanings := truths(keys)) and len(wanted) < 2 and not set(wanted) & set(keys):
        word = wanted[0] if wanted else "higher"
        asked = {"higher": [1], "lower": [0]}.get(word) or truths([word])
        wanted = [keys[meanings.index(asked[0])]] if asked and asked[0] in meanings else wanted
    is_good = np.isin(keys, wanted)
    # Of a scale's good values, some may never have occurred. A word that never did is a slip.
    if is_good.any() and all(key in keys or key.lstrip("-").isdecimal() for key in wanted):
        return _two_valued(column.name, is_good[codes], is_good, keys, values)
    # Two numbers, or 0 and 1 with a stray third, are more likely codes than amounts.
    coded = len(keys) == 2 or (len(keys) == 3 and {"0", "1"} < set(keys) and "2" not in keys)
    if column.is_numeric and (_DIRECTIONS.keys() & wanted or not (wanted or coded)):
        return _amounts(column, wanted, good)
    absent = [value for value in wanted if value not in keys] if len(wanted) > 1 else [good]
    role = "good one" if option == "good" else option
    direction = ", or say higher or lower" if column.is_numeric and option == "good" else ""
    given = "" if good is None else f", and never {listing(absent)}"
    raise ScmsimError(
        f"The outcome {column.name!r} holds {listing(values, 8)}{given}. Name the {role} with "
        f"{option}= (--{option}){direction}. Name a code for an "
        "unknown outcome with missing= (--missing)."
    )


def _good_keys(column: Column, good: Any) -> list[str]:
    """Text with commas is a list, unless it is one of the outcome's own values."""
    if isinstance(good, str) and "," in good and key_of(good) not in column.labels.keys:
        good = good.split(",")
    return [] if good is None else list(map(key_of, several(good)))


def _two_valued(
    name: str, rows: Any, is_good: Any, keys: Sequence[str], values: Sequence[Any]
) -> Outcomes:
    good, others = (
        [v for v, g in zip(values, is_good, strict=True) if g == side] for side in (1, 0)
    )
    if not others:
        raise ScmsimError(f"Every value of {name!r} is named as good, so none is left to compare.")
    # Labels such as 0_no and 1_yes count by their digits.
    ones = truths(re.sub(r"^([01])[_ :=)-].*", r"\1", key) for key in keys)
    event_is_good = bool(ones and is_good[np.argmax(ones)])
    event = " or ".join(map(repr, (good if event_is_good else others)[:8]))
    meaning = f"{name} = {' or '.join(map(repr, good))} is the good outcome"
    return Outcomes(
        rows.astype(float),
        True,
        1.0,
        f"{meaning}, as against {listing(others, 8)}",
        [*good, *others],
        f"{name} = {event}",
        event_is_good,
        good_count=len(good),
    )


def _amounts(column: Column, wanted: Sequence[str], good: Any) -> Outcomes:
    if len(wanted) > 1 or not set(wanted) <= _DIRECTIONS.keys():
        raise ScmsimError(
            f"The outcome {column.name!r} is an amount, so good= (--good) is 'higher' or 'lower', "
            f"not {good!r}."
        )
    sign = _DIRECTIONS[wanted[0] if wanted else "higher"]
    meaning = f"{'higher' if sign > 0 else 'lower'} {column.name} is better"
    return Outcomes(column.numbers(), False, sign, meaning)
