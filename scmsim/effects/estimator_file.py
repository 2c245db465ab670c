"""A fitted estimator's file: NumPy's .npz, holding its layers and a header of JSON."""

import json
import os
import zipfile
import zlib
from typing import Any

import numpy as np

from scmsim.effects.encoding import Feature
from scmsim.effects.network import SQUARE, Layer, Network
from scmsim.errors import ScmsimError
from scmsim.io.files import writing

FORMAT, VERSION = "scmsim effect estimator", 1


def write(
    path: str | os.PathLike[str], facts: dict[str, Any], features: list[Feature], network: Network
) -> None:
    header = {"format": FORMAT, "version": VERSION, "layers": len(network)}
    header |= {"facts": facts, "features": list(map(vars, features))}
    arrays: dict[str, Any] = {
        f"{name}{place}": values
        for place, layer in enumerate(network)
        for name, values in layer._asdict().items()
    }
    with writing(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, header=json.dumps(header, default=np.generic.item), **arrays)


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], list[Feature], Network]:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
            header = json.loads(stored["header"].item())
            if header["format"] == FORMAT and header["version"] > VERSION:
                raise ScmsimError(
                    f"{path} is of format version {header['version']}. Upgrade scmsim."
                )
            network = [
                Layer(*(stored[f"{name}{place}"] for name in Layer._fields))
                for place in range(header["layers"])
            ]
        features = [Feature(**feature) for feature in header["features"]]
        _check(network, sum(feature.width for feature in features))
        return header["facts"], features, network
    except OSError as problem:
        raise ScmsimError(f"{path} cannot be read. {problem.strerror}.") from None
    except (KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error):
        raise ScmsimError(f"{path} is damaged, or is no saved EffectEstimator.") from None


def _check(network: Network, width: int) -> None:
    for weight, bias, kinds in network:
        known = np.isin(kinds, range(SQUARE + 1)).all() and np.isfinite(weight + bias).all()
        if not known or weight.shape != (width, len(kinds)):
            raise ValueError
        width = len(kinds)
    if width != 2:
        raise ValueError
