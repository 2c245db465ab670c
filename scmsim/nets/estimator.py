"""Each patient's treatment effect, from a trial or from a table that holds all confounders."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from scmsim.effects import estimator_file
from scmsim.effects.confounding_left import refuse_confounding_left
from scmsim.effects.encoding import MOST_VALUES, Feature, covariates_of, encoded, features_of
from scmsim.effects.network import Layer, Network, outputs
from scmsim.effects.propensity import propensities, thinned
from scmsim.effects.sparse_model import fit_sparse
from scmsim.errors import ScmsimError, listing, require_known, whole_number
from scmsim.model.domain import Array

if TYPE_CHECKING:
    import torch

# Pickles made by release 0.1 look for Feature and Layer under these names.
sys.modules["scmsim.nets.encoding"] = sys.modules[Feature.__module__]
sys.modules["scmsim.nets.network"] = sys.modules[Layer.__module__]

MODELS = ("sparse", "paper")
FEWEST_IN_AN_ARM = 10


class _NotFittedError(ScmsimError, NotFittedError):  # type: ignore[misc]
    pass


class EffectEstimator(BaseEstimator):  # type: ignore[misc]
    """The mean outcome under treatment minus that under control, given a patient's features.

    `model` is "sparse", which needs no tuning and no randomness, or the "paper"'s net. A labelled
    treatment takes `arms=(treated, control)`, and a labelled outcome the `good` value.
    `treatment` names the column of X that holds each row's arm, by its name or its position.

    >>> generator = np.random.default_rng(0)
    >>> X, treated = generator.normal(size=(1000, 5)), generator.integers(2, size=1000)
    >>> y = X[:, 0] + 2 * treated * (X[:, 1] > 0) + generator.normal(size=1000)
    >>> model = EffectEstimator().fit(X, y, treatment=treated)
    >>> abs(model.effect([[0, -1, 0, 0, 0], [0, 1, 0, 0, 0]]).round()).tolist()
    [0.0, 2.0]
    >>> model.predict(X).shape, model.predict_outcomes(X).shape, model.score(X, y, treated) > 0
    ((1000,), (1000, 2), True)
    >>> model.save("model.npz")
    >>> bool((EffectEstimator.load("model.npz").effect(X) == model.effect(X)).all())
    True
    """

    __metadata_request__fit: ClassVar = {"treatment": True}
    __metadata_request__score: ClassVar = {"treatment": True}
    # Pickles made by release 0.1 lack these two.
    treatment: str | int | None = None
    _arm_column: str | int | None = None

    def __init__(
        self,
        model: Literal["sparse", "paper"] = "sparse",
        *,
        arms: Sequence[Any] | None = None,
        good: Any = None,
        random_state: Any = None,
        treatment: str | int | None = None,
    ) -> None:
        self.treatment = treatment
        self.model, self.arms, self.good, self.random_state = model, arms, good, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        takes = tags.input_tags
        takes.sparse = takes.allow_nan = takes.string = takes.categorical = True
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any, treatment: Any = None) -> Self:
        """`X` is an array, a sparse matrix or a DataFrame, whose text columns are labels.

        `treatment` is each row's arm, or the name of the column of X that holds it. If the
        features predict the arm, the fit allows for each row's chance of treatment.
        """
        require_known(self.model, MODELS, "model")
        column = treatment if isinstance(treatment, str) else self.treatment
        X, arms = _parted(X, column)
        if arms is not None and treatment is not None and not isinstance(treatment, str):
            raise ScmsimError(f"The arms are in X's column {column!r}, so give fit() no others.")
        covariates = covariates_of(X)
        treated, outcome = self._roles(X, y, treatment if arms is None else arms)
        if min(treated.sum(), (1 - treated).sum()) < FEWEST_IN_AN_ARM:
            raise ScmsimError(f"Each arm needs at least {FEWEST_IN_AN_ARM} patients.")
        features, binary = features_of(covariates), bool(np.isin(outcome, (0, 1)).all())
        seed = int(check_random_state(self.random_state).randint(2**31))
        x = encoded(features, covariates)
        chance = propensities(features, x, treated)
        network = fit_network(self.model, x, treated, outcome, binary, seed, chance)
        if chance is not None:
            means = outputs(network, x)
            residual = outcome - np.where(treated == 1, means[:, 1], means[:, 0])
            refuse_confounding_left(features, x, treated, chance, residual)
        self._arm_column = column
        return self._fitted(features, network, binary, isinstance(X, pd.DataFrame))

    def effect(self, X: Any) -> Array:
        """One number a row. For a 0/1 outcome it is a difference of probabilities."""
        return np.diff(self.predict_outcomes(X))[:, 0]

    def predict(self, X: Any) -> Array:
        """The same as `effect`, for pipelines."""
        return self.effect(X)

    def predict_outcomes(self, X: Any) -> Array:
        """[row, (control, treated)]"""
        means = outputs(self._layers(), self.encode(X))
        return means.clip(0, 1) if self.binary_ else means

    def score(self, X: Any, y: Any, treatment: Any = None, sample_weight: Any = None) -> float:
        """How much its effects lower the squared error, against one effect for all the rows."""
        means = self.predict_outcomes(X)
        if treatment is None or isinstance(treatment, str):
            treatment = _parted(X, treatment or self._arm_column)[1]
        treated, outcome = self._roles(_dense(X), y, treatment)
        mean = partial(np.average, weights=sample_weight)
        effect, chance = np.diff(means)[:, 0], propensities(self._features, self.encode(X), treated)
        if chance is None:
            chance = mean(treated)
        signal = (treated - chance) / (chance * (1 - chance))
        signal *= outcome - means[:, 0] - chance * effect
        return float(mean((signal - mean(signal)) ** 2 - (signal - effect) ** 2))

    def encode(self, X: Any) -> Array:
        """The matrix that `module` takes: raw numbers, a 0/1 column a label, and one for gaps."""
        self._layers()
        X = _dense(X)
        if isinstance(self._arm_column, int) and np.shape(X)[1:] == (len(self._features) + 1,):
            X = _parted(X, self._arm_column)[0]
        return encoded(self._features, covariates_of(X, self._features))

    def module(self) -> "torch.nn.Module":
        """The fitted model in torch, from `encode(X)` to (control, treated). Attacks take it.

        >>> import torch
        >>> X, treated = np.arange(40.0)[:, None], np.arange(40) % 2
        >>> model = EffectEstimator().fit(X, X[:, 0] + treated, treatment=treated)
        >>> model.module()(torch.tensor(model.encode(X))).shape
        torch.Size([40, 2])
        """
        from scmsim.nets.network_module import NetworkModule

        return NetworkModule(self._layers(), self.binary_)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one .npz file of numbers and JSON, whole or not at all."""
        network, settings = self._layers(), self.get_params()
        settings["arms"] = None if self.arms is None else list(self.arms)
        if not isinstance(self.random_state, int | np.integer):
            settings["random_state"] = None
        settings["treatment"] = self._arm_column
        named = hasattr(self, "feature_names_in_")
        facts = {"settings": settings, "binary": self.binary_, "named": named}
        estimator_file.write(path, facts, self._features, network)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """It runs no code from the file."""
        facts, features, network = estimator_file.read(path)
        loaded = cls(**facts["settings"])
        loaded._arm_column = loaded.treatment
        return loaded._fitted(features, network, facts["binary"], facts["named"])

    def _fitted(self, features: Any, network: Network, binary: bool, named: bool) -> Self:
        self._features, self._network, self.binary_ = features, network, binary
        self.n_features_in_ = len(features)
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array([feature.name for feature in features], object)
        return self

    def _layers(self) -> Network:
        if not hasattr(self, "binary_"):
            raise _NotFittedError("This EffectEstimator is not fitted. Call fit(X, y, treatment=).")
        return self._network

    def _roles(self, X: Any, y: Any, treatment: Any) -> tuple[Array, Array]:
        if treatment is None:
            raise ScmsimError(
                "Give each row's arm, as in fit(X, y, treatment=arms). For a search or "
                "cross-validation, keep it in X and name it with EffectEstimator(treatment='rx'), "
                "or turn on sklearn.set_config(enable_metadata_routing=True)."
            )
        arm, outcome = _column(X, treatment, "treatment"), _column(X, y, "y")
        arms = (1, 0) if self.arms is None else tuple(self.arms)
        if len(arms) != 2 or set(arm.unique()) != set(arms):
            raise ScmsimError(
                f"treatment holds {listing(arm.unique().tolist(), 8)}, and not just "
                f"{listing(arms)}. Keep two arms, and name them with "
                "EffectEstimator(arms=(treated, control))."
            )
        if self.good is not None and (outcome == self.good).any():
            outcome = outcome == self.good
        elif self.good is not None or not pd.api.types.is_numeric_dtype(outcome):
            raise ScmsimError(
                f"y holds {listing(outcome.unique().tolist(), 8)}. Name the good one of them with "
                "EffectEstimator(good=)."
            )
        if not np.isfinite(outcome.to_numpy(float)).all():
            raise ScmsimError("y holds an infinite value. Correct it, or leave the row out.")
        return (arm == arms[0]).to_numpy(float), outcome.to_numpy(float)


def fitted_parts(estimator: EffectEstimator) -> tuple[list[Feature], Network]:
    return estimator._features, estimator._layers()


def fit_network(
    model: str,
    x: Array,
    treated: Array,
    outcome: Array,
    binary: bool,
    seed: int,
    chance: Array | None = None,
) -> Network:
    """`chance` is each row's chance of treatment, if that varies."""
    if model == "sparse":
        return fit_sparse(x, treated, outcome, binary, chance)
    from scmsim.nets.paper_model import fit_paper

    if chance is not None:
        rows = thinned(treated, chance, seed)
        x, treated, outcome = x[rows], treated[rows], outcome[rows]
    return fit_paper(x, treated, outcome, binary, seed)


def _dense(X: Any) -> Any:
    if not sparse.issparse(X):
        return X
    if X.shape[0] * X.shape[1] > MOST_VALUES:
        raise ScmsimError(
            f"X has the shape {X.shape}, and an effect model takes {MOST_VALUES:,} values, zeros "
            "included. Choose fewer features."
        )
    return X.toarray()


def _parted(X: Any, column: str | int | None) -> tuple[Any, Any]:
    """X without that column, and the column."""
    X = _dense(X)
    if column is None:
        return X, None
    if isinstance(column, str):
        if not isinstance(X, pd.DataFrame):
            raise ScmsimError(
                f"X has no column names, so none is {column!r}. Give the column's position or, in "
                "a pipeline, use set_output(transform='pandas')."
            )
        require_known(column, list(X.columns), "column for the treatment")
        return X.drop(columns=column), X[column]
    table, width = pd.DataFrame(X), np.shape(X)[-1]
    place = whole_number(column, "The treatment's position", -width, width - 1) % width
    rest = table.iloc[:, np.arange(width) != place]
    return rest if isinstance(X, pd.DataFrame) else rest.to_numpy(), table.iloc[:, place]


def _column(X: Any, values: Any, name: str) -> pd.Series:
    if np.shape(values) not in ((len(X),), (len(X), 1)):
        if np.size(values) and all(name in getattr(X, "columns", ()) for name in np.ravel(values)):
            raise ScmsimError(
                f"{name} takes a value for each row, and not {values!r}. Pass the column itself, "
                "and leave it out of X."
            )
        raise ScmsimError(f"{name} has the shape {np.shape(values)}, but X has {len(X):,} rows.")
    indexed = isinstance(X, pd.DataFrame) and isinstance(values, pd.Series)
    if indexed and not values.index.equals(X.index) and set(values.index) == set(X.index):
        raise ScmsimError(f"{name} has X's rows in another order. Use {name}.loc[X.index].")
    column = pd.Series(np.ravel(np.asarray(values, object))).infer_objects()
    if column.isna().any():
        raise ScmsimError(
            f"{name} is missing at position {column.isna().argmax()}. Leave that row out."
        )
    return column
