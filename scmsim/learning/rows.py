"""The columns of a table that a graph names, each as discrete or as real."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from scmsim.data.covariates import MOST_LEVELS, is_measurement, joint_codes, merged_truths
from scmsim.data.doubts.counts import counting_column, on_counts
from scmsim.errors import ScmsimError, listing, suggestion, warn
from scmsim.learning.losses import Losses, losses_of, with_codes_missing
from scmsim.learning.weights import weights_of
from scmsim.model.domain import Array, Value
from scmsim.tables.columns import Column, key_of, truths
from scmsim.tables.sheet import Data, Sheet, read_table

#: A column of whole numbers with up to this many values is discrete, and another with half as many.
MOST_DISCRETE = 20
RESAMPLES = 1000
#: Chances are often typed with few digits, so a distribution is tested as this many rows.
_ROWS_OF_A_DISTRIBUTION = 10**5


@dataclass(frozen=True)
class VariableColumn:
    """A discrete one has `values`, and its column holds their places.

    The numbers of one that `is_coded` only name categories or sites.
    """

    name: str
    column: Array
    values: tuple[Value, ...] = ()
    is_coded: bool = False

    @property
    def is_labelled(self) -> bool:
        return bool(self.values) and isinstance(self.values[0], str)

    @property
    def numbers(self) -> Array:
        return np.array(self.values, float)[self.column] if self.values else self.column

    def by_value(self) -> "VariableColumn":
        """As discrete, if its numbers repeat so often that they may be codes."""
        values, places = np.unique(self.column, return_inverse=True)
        if self.values or len(values) > min(MOST_LEVELS, len(places) / 30):
            return self
        return VariableColumn(self.name, places, tuple(values.tolist()))

    def code(self, value: Any) -> int:
        keys = list(map(key_of, self.values))
        meanings = truths([key_of(value), *keys])
        if key_of(value) in keys:
            return keys.index(key_of(value))
        if meanings and meanings[0] in meanings[1:]:
            return meanings[1:].index(meanings[0])
        raise ScmsimError(f"{self.name!r} is never {value!r}. It is {listing(self.values)}.")


@dataclass(frozen=True)
class Rows:
    """`weights` are counts if whole, a distribution if `is_exact`, and else a survey's.

    `unseen` are the gamma shapes and scales of the last rows, which only resamples have.
    `people` is how many each row holds, where the weights do not say so.
    """

    variables: Mapping[str, VariableColumn]
    weights: Array
    is_exact: bool
    unseen: tuple[Array, Array] = field(default_factory=lambda: (np.empty(0), np.empty(0)))
    people: Array | None = None
    losses: Losses | None = None

    def __getitem__(self, name: str) -> VariableColumn:
        return self.variables[name]

    @property
    def are_counts(self) -> bool:
        return self.people is None and not (self.weights % 1).any()

    @property
    def sizes(self) -> Array:
        """The number of individuals in each row."""
        if self.people is not None:
            return self.people
        return self.weights if self.are_counts else 1.0 * (self.weights > 0)

    def as_counts(self) -> "Rows":
        """With weights that sum to Kish's effective number of rows."""
        if self.are_counts:
            return self
        scale = self.weights.sum() / (self.weights**2 / self.sizes.clip(1)).sum()
        return replace(
            self, weights=self.weights * (_ROWS_OF_A_DISTRIBUTION if self.is_exact else scale)
        )

    def real_among(self, names: Collection[str]) -> list[str]:
        return [name for name in names if not self[name].values]

    def shape(self, names: Sequence[str]) -> tuple[int, ...]:
        return tuple(len(self[name].values) for name in names)

    def cells(self, names: Sequence[str]) -> Array:
        """Each row's place among the combinations of these discrete variables."""
        cell = np.zeros(len(self.weights), np.int64)
        for name in names:
            cell = cell * len(self[name].values) + self[name].column
        return cell

    def merged(self, names: Sequence[str]) -> "Rows":
        """With only these variables, and with counted rows that are alike as one."""
        chosen = {name: self[name] for name in names}
        if not self.are_counts and self.people is None:
            return replace(self, variables=chosen)
        codes = [
            v.column if v.values else np.unique(v.column, return_inverse=True)[1]
            for v in chosen.values()
        ]
        if self.people is not None:  # Only individuals of the same weight are alike.
            codes.append(np.unique(self.weights / self.people.clip(1), return_inverse=True)[1])
        _, first, kind = np.unique(joint_codes(codes), return_index=True, return_inverse=True)
        chosen = {name: replace(v, column=v.column[first]) for name, v in chosen.items()}
        weights = np.bincount(kind, self.weights)
        people = None if self.people is None else np.bincount(kind, self.people)
        return replace(self, variables=chosen, weights=weights, people=people)

    def with_unseen(self, outcome: str, arms: Sequence[str], prior: float = 1) -> "Rows":
        """Resamples get `prior` more rows in each arm, shared among the outcome's values.

        One row is Jeffreys's prior. Without it, an arm with no events would have no error.
        """
        size, count = len(self[outcome].values), len(self.weights)
        if not size or self.is_exact:
            return self
        shapes, scales = self._gammas
        arm = joint_codes([np.zeros(count, int), *(self[name].column for name in arms)])
        others = [v.column for n, v in self.variables.items() if n not in (outcome, *arms)]
        stratum = joint_codes([np.zeros(count, int), *others])
        cell = joint_codes([stratum, arm])
        # They go where the variance is: to the cells whose few rows stand for many.
        stands_for = np.bincount(stratum, shapes)[stratum] / np.bincount(cell, shapes).clip(1)[cell]
        need = shapes * stands_for**2
        share = prior * need / np.bincount(arm, need).clip(1)[arm] / size
        columns = {name: np.tile(v.column, size + 1) for name, v in self.variables.items()}
        columns[outcome][count:] = np.arange(size).repeat(count)
        return Rows(
            {name: replace(self[name], column=column) for name, column in columns.items()},
            np.append(self.weights, np.zeros(size * count)),
            False,
            (np.tile(share, size), np.tile(scales, size)),
            None if self.people is None else np.append(self.people, np.zeros(size * count)),
        )

    @property
    def _gammas(self) -> tuple[Array, Array]:
        own = slice(len(self.weights) - len(self.unseen[0]))
        sizes = self.sizes[own]
        pair = sizes, np.where(sizes > 0, self.weights[own] / sizes.clip(1), 1)
        return np.append(pair[0], self.unseen[0]), np.append(pair[1], self.unseen[1])

    def resampled(self, seed: int, at_once: int) -> Iterator[Array]:
        """[resample, row] weights of the Bayesian bootstrap, which leaves no stratum empty."""
        generator, at_once = np.random.default_rng(seed), min(max(at_once, 1), RESAMPLES)
        for start in range(0, RESAMPLES, at_once):
            size = min(at_once, RESAMPLES - start), len(self.weights)
            if self.is_exact:
                yield np.broadcast_to(self.weights, size)
            else:
                yield generator.gamma(*self._gammas, size)


def read_rows(
    data: Data | Sheet,
    needed: Sequence[str],
    weights: str | None,
    decimal: str | None = None,
    encoding: str | None = None,
    also_in_graph: Sequence[str] = (),
    *,
    missing: Any = None,
    survey: bool | None = None,
) -> Rows:
    """Rows that lack a `needed` value are left out, and those like them count for more.

    `missing` has the codes for a missing value: by column, or for all that are needed.
    """
    may_be_counts, weights = weights is None, weights or None
    wanted = [*needed, *also_in_graph, *filter(None, [weights])]
    sheet = data if isinstance(data, Sheet) else read_table(data, wanted, decimal, encoding)
    if absent := [name for name in (*needed, *also_in_graph) if not sheet.has(name)]:
        name = absent[0]
        raise ScmsimError(
            f"{sheet.name} has no column {name!r}, which the graph has. If it was not measured, "
            f"pass latent=[{name!r}] to Graph. {suggestion(name, list(filter(None, sheet.names)))}"
        )
    sheet.require_distinct([*needed, *filter(None, [weights])])
    if may_be_counts and (counts := counting_column(sheet, wanted)):
        raise ScmsimError(
            f"{on_counts(counts)} If it is, pass weights={counts!r}. If not, pass weights=[]."
        )
    sheet = with_codes_missing(sheet, missing, needed, weights)
    recorded = list(dict.fromkeys([*needed, *also_in_graph]))
    weight, people, is_exact = weights_of(sheet, weights, recorded, survey)
    losses = losses_of(sheet, needed, recorded, weight, people, is_exact)
    kept = np.ones(len(sheet), bool) if losses is None else losses.kept
    variables = {
        name: variable_of(name, sheet.column(name).only(kept), weights is not None)
        for name in needed
    }
    for name in needed:
        if (column := sheet.column(name)).bounded.any() and column.is_numeric:
            _require_limits_harmless(column, weight)
    for note in (note for name in needed for note in sheet.notes.get(name, ())):
        warn(note)
    if losses and losses.by:
        weight = weight * losses.stands_for
    are_people = is_exact or (weight == people).all()
    return Rows(
        variables,
        weight[kept],
        is_exact,
        people=None if are_people else people[kept],
        losses=losses,
    )


def _require_limits_harmless(column: Column, weight: Array) -> None:
    """Were each off by a standard deviation, a mean would move by under half its error."""
    if weight[column.bounded].sum() > weight.sum() ** 0.5 / 2:
        raise column.complaint(
            column.bounded,
            "lies beyond a limit, and the answer depends on how far. For the variable as capped, "
            "write the limits as plain numbers. Otherwise use a censored regression",
        )


def variable_of(name: str, column: Column, is_weighted: bool) -> VariableColumn:
    if not column.is_numeric:
        codes, keys, labels = merged_truths(column)
        if len(keys) > MOST_LEVELS:
            raise ScmsimError(
                f"{name!r} has {len(keys):,} labels, and {MOST_LEVELS} is the limit. Group them."
            )
        if len(keys) == 1 and (meanings := truths(keys)):  # An event may never occur.
            other = "no" if meanings[0] else "yes"
            keys, labels = [*keys, other], [*labels, other]
        order = np.argsort(keys)
        in_order = tuple(str(labels[place]) for place in order)
        return VariableColumn(name, np.argsort(order)[codes], in_order)
    numbers = column.numbers()
    if len(column.distinct) > MOST_LEVELS:
        return VariableColumn(name, numbers)
    values = np.unique(numbers)
    values = np.arange(2.0) if values.tolist() in ([0], [1]) else values
    is_whole = not (values % 1).any() and abs(values).max() < 2**53
    repeats = is_weighted or len(values) <= max(2, len(numbers) / 2)
    most = MOST_DISCRETE if is_whole else MOST_DISCRETE / 2
    if is_measurement(column) and not (repeats and len(values) <= most):
        return VariableColumn(name, numbers)
    listed = tuple(values.astype(int if is_whole else float).tolist())
    return VariableColumn(
        name, np.searchsorted(values, numbers), listed, not is_measurement(column)
    )


def arms_of(treatment: VariableColumn, arms: Sequence[Any] | None) -> tuple[int, int]:
    """The codes of (treated, control)."""
    if not treatment.values:
        raise ScmsimError(
            f"The treatment {treatment.name!r} has too many values to compare two of them. Group "
            "them, as pandas.qcut does, and name two groups as arms=(treated, control)."
        )
    if arms is None and truths(map(key_of, treatment.values)):
        arms = 1, 0
    if isinstance(arms, str) or not isinstance(arms, Sequence) or len(arms) != 2:
        raise ScmsimError(
            f"Say which two values of {treatment.name!r} to compare, as arms=(treated, control). "
            f"It is {listing(treatment.values)}."
        )
    treated, control = map(treatment.code, arms)
    for value in treatment.values:
        for code in (treated, control):
            arm = treatment.values[code]
            if value not in (treatment.values[treated], treatment.values[control]) and (
                treatment.is_labelled and str(value).rstrip(".,;:!").lower() == str(arm).lower()
            ):
                raise ScmsimError(
                    f"{treatment.name!r} is both {arm!r} and {value!r}. If those are one arm, "
                    "correct the spelling. If not, rename one."
                )
    return treated, control


def outcome_name(outcome: Any) -> str:
    if isinstance(outcome, Mapping) and len(outcome) != 1:
        raise ScmsimError(
            f"The outcome is a name, or one value as in {{'Y': 'alive'}}, not {outcome!r}."
        )
    return next(iter(outcome)) if isinstance(outcome, Mapping) else outcome  # type: ignore[no-any-return]


def worth_of(variable: VariableColumn, outcome: Any) -> Array:
    """What each value of a discrete outcome counts as: itself, or 1 for the event."""
    if len(variable.values) == 1:
        raise ScmsimError(
            f"{variable.name!r} is {variable.values[0]!r} in every row, so the table does not show "
            "what else it could be. Code it as 0 and 1, or add its other values with a weight of 0."
        )
    if isinstance(outcome, Mapping):
        wanted = outcome[variable.name]
        events = wanted if isinstance(wanted, set | frozenset) else [wanted]
        codes = list(map(variable.code, events))
        return 1.0 * np.isin(range(len(variable.values)), codes)
    if not variable.is_labelled:
        return np.array(variable.values, float)
    if meanings := truths(map(key_of, variable.values)):
        return np.array(meanings, float)
    raise ScmsimError(
        f"{variable.name!r} has labels, so name the one that counts: "
        f"{{{variable.name!r}: {variable.values[0]!r}}}."
    )
