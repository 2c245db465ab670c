"""Make release 0.2's fixtures. With that release installed: python -m released.store CHECKOUT"""

import json
import pickle
import sys
from pathlib import Path

from manual import programs_in
from released import programs, programs_0_2

from scmsim.nets import EffectEstimator

FOLDER = Path(__file__).with_name("0.2")


def store_files():
    answers = {}
    for name in ("looks", "unfinished", "estimators"):
        results = getattr(programs_0_2, name)().run(out=FOLDER / name)
        answers[name] = results.summary().to_numpy().tolist()
        (FOLDER / name / ".lock").unlink(missing_ok=True)
    for last_part in FOLDER.glob("unfinished/*/*1.parquet"):
        last_part.unlink()

    recommender = programs_0_2.clinic()
    recommender.save(FOLDER / "recommender.json")
    (FOLDER / "recommender.pickle").write_bytes(pickle.dumps(programs.clinic()))
    answers["propensities"] = recommender.patients["propensity"].tolist()
    answers["advice"] = programs.next_advice(recommender)

    features, outcome, rx = programs.trial()
    estimator = EffectEstimator(treatment="rx").fit(features.assign(rx=rx), outcome)
    estimator.save(FOLDER / "estimator.npz")
    (FOLDER / "estimator.pickle").write_bytes(pickle.dumps(estimator))
    answers["effects"] = estimator.effect(features[:20]).tolist()
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in answers.items())
    (FOLDER / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def store_programs(checkout):
    """The code blocks of each page of the manual, without what they print, and the examples."""
    (FOLDER / "manual").mkdir(exist_ok=True)
    for page in [checkout / "README.md", *checkout.glob("docs/**/*.md")]:
        if text := programs_in(page.read_text()):
            (FOLDER / "manual" / page.name).write_text(text)
    for script in checkout.glob("examples/*.py"):
        (FOLDER / "manual" / f"{script.stem}.md").write_text(
            f"```python\n{script.read_text()}```\n"
        )


if __name__ == "__main__":
    store_files()
    store_programs(Path(sys.argv[1]))
