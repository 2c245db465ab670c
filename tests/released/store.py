"""Make a release's fixtures. With that release installed: python -m released.store FOLDER"""

import json
import pickle
import sys
from pathlib import Path

from released import interface, programs

from scmsim.nets import EffectEstimator


def write_rows(path, rows):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in rows.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def store(folder):
    for name in ("finished", "unfinished", "derived", "sweep", "three_arms"):
        getattr(programs, name)().run(out=folder / name)
        (folder / name / ".lock").unlink(missing_ok=True)
    for last_part in folder.glob("unfinished/*/*1.parquet"):
        last_part.unlink()

    recommender = programs.clinic()
    recommender.save(folder / "recommender.json")
    features, outcome, rx = programs.trial()
    estimator = EffectEstimator().fit(features, outcome, treatment=rx)
    estimator.save(folder / "estimator.npz")
    (folder / "estimator.pickle").write_bytes(pickle.dumps(estimator))
    answers = {
        "advice": programs.next_advice(recommender),
        "effects": estimator.effect(features[:20]).tolist(),
        "unfinished": programs.unfinished().run().regret[-6:].to_numpy().tolist(),
    }
    write_rows(folder / "answers.json", answers)
    write_rows(folder / "fingerprints.json", programs.fingerprints())
    write_rows(folder / "signatures.json", interface.signatures())
    write_rows(folder / "commands.json", interface.commands())


if __name__ == "__main__":
    store(Path(sys.argv[1]))
