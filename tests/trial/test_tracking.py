from collections import namedtuple

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from scmsim.compiler.kernel import compiled
from scmsim.trial.toolkit import classes_changed, new_tracker

Tracker = namedtuple("Tracker", new_tracker(2, 2, 0.1))


def follow(state, intents, classes):
    for unit in range(len(intents)):
        classes[unit, -1] = classes_changed(state, intents[unit])
        for actor in range(intents.shape[1]):
            classes[unit, actor] = state.classes[actor]


def links_after_each_unit(intents, arms, tolerance):
    """[unit, actor, actor], from running sums of one-hot intents."""
    hot = 1.0 * (intents[..., None] == np.arange(arms))
    said = np.einsum("tia,tj->tija", hot, hot.sum(axis=2)).cumsum(axis=0)
    agreed, n = np.einsum("tia,tja->tij", hot, hot).cumsum(axis=0), said.sum(axis=3)
    covariance = n * agreed - (said * said.swapaxes(1, 2)).sum(axis=3)
    spread = n * n - (said * said).sum(axis=3)
    scale = np.sqrt(spread * spread.swapaxes(1, 2))
    return (n > 0) & (agreed == n) | (scale > 0) & (covariance >= (1 - tolerance - 1e-12) * scale)


@pytest.mark.parametrize(
    ("arms", "missing", "tolerance"), [(2, 0, 0.1), (2, 0.2, 0.1), (3, 0.1, 0.1), (2, 0, 0)]
)
def test_tracked_classes_are_those_of_clustering_after_every_unit(arms, missing, tolerance):
    """Errors of 4% keep correlations near the threshold, and now and then exactly on it."""
    generator, changes = np.random.default_rng(0), 0
    for _ in range(200):
        errs = generator.random((300, 4)) < [0, 0.04, 0.04, 0.1]
        intents = (generator.integers(arms, size=(300, 1)) + errs) % arms
        intents[generator.random(intents.shape) < missing] = -1
        found = np.empty((300, 5), int)
        compiled(follow)(Tracker(**new_tracker(4, arms, tolerance)), intents, found)
        kinds, kind = np.unique(
            links_after_each_unit(intents, arms, tolerance), False, True, axis=0
        )
        expected = np.array([connected_components(links)[1] for links in kinds])[kind.ravel()]
        assert (found[:, :4] == expected).all()
        assert (found[:, 4] == np.diff(expected, axis=0, prepend=[range(4)]).any(axis=1)).all()
        changes += found[:, 4].sum()
    assert changes > 400
