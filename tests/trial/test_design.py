from collections import Counter

import numpy as np
import pytest
from checks import assert_mean

from scmsim import SCM, Agent, Bandit, Bernoulli, Categorical, Noisy, ScmsimError, Study
from scmsim.agents import Thompson
from scmsim.compiler.kernel import compiled
from scmsim.scenarios import confounded_physicians as scenario
from scmsim.trial import HIRCT
from scmsim.trial.calibration import choose_participants


def test_a_trial_randomises_whatever_was_intended(physicians):
    bandit = Bandit(physicians, treatment="X", outcome="Y", intents=["P1", "P2"])
    trial = HIRCT(bandit, 100_000, allocation={0: 1, 1: 3}).sample(seed=0)
    assert list(trial) == ["P1", "P2", "X", "Y"]
    for (p1, p2), rows in trial.groupby(["P1", "P2"]):
        assert_mean(rows["X"], 0.75)
        assert_mean(rows["Y"][rows["X"] == 1], scenario.RECOVERY[1, p2, p1 ^ p2])


def plain_selection(trial, classes, size, with_arm):
    """Definition 4.7, a participant at a time."""
    units = trial.to_dict("records")
    for unit in units:
        votes = [Counter(unit[a] for a in members).most_common(1)[0] for members in classes]
        unit["cell"] = tuple(arm for arm, _ in votes)
        unit["score"] = np.mean([n / len(c) for (_, n), c in zip(votes, classes, strict=True)])
    rate = {
        key: np.mean([u["Y"] for u in units if (u["cell"], u["X"]) == key])
        for key in {(u["cell"], u["X"]) for u in units}
    }
    for unit in units:
        lead = rate[unit["cell"], unit["X"]] - rate[unit["cell"], 1 - unit["X"]]
        unit["score"] += (lead > 0 and unit["Y"] == 1) or (lead < 0 and unit["Y"] == 0)
        unit["kind"] = unit["cell"], unit["X"] * with_arm
    chosen, taken = [], Counter()
    for _ in range(size):
        rest = [i for i in range(len(units)) if i not in chosen]
        chosen.append(
            max(rest, key=lambda i: round(units[i]["score"] + 1 / (1 + taken[units[i]["kind"]]), 9))
        )
        taken[units[chosen[-1]]["kind"]] += 1
    return chosen


@pytest.mark.parametrize("with_arm", [False, True])
def test_the_heuristic_equals_a_plain_implementation(with_arm):
    bandit = scenario.bandit([0.2] * 2, [0.2] * 3)
    trial = HIRCT(bandit, 200).sample(seed=1)
    rows, row_of = np.unique(trial[list(bandit.intents)], axis=0, return_inverse=True)
    data = (
        rows.astype(np.int16),
        row_of,
        trial["X"].to_numpy(np.int32),
        trial["Y"].to_numpy(float),
    )
    out = np.empty(120, np.int64)
    compiled(choose_participants)(data, 2, np.array([0, 0, 0, 1, 1]), np.ones(5), with_arm, out)
    assert out.tolist() == plain_selection(trial, bandit.classes, 120, with_arm)


class Reporter(Agent):
    """Plays the worse arm as often as a prior participant's two intents differed."""

    def state(self, problem):
        return {"left": np.zeros(1, np.int64)}

    @staticmethod
    def start(state, prior, rng):
        for intents in prior.intents:
            state.left[0] += intents[0] != intents[1]

    @staticmethod
    def choose(state, seen, rng):
        state.left[0] -= 1
        return int(state.left[0] < 0), None


def two_actors(error, **more):
    equations = {"U": Bernoulli(0.5), "A": lambda U: U, "B": Noisy("U", error)}
    world = SCM(equations | {"X": Bernoulli(0.5), "Y": lambda X: X} | more, latent=["U"])
    return Bandit(world, treatment="X", outcome="Y", intents=["A", "B"])


def test_online_actors_answer_afresh_and_each_repetition_has_its_own_trial():
    calibration = HIRCT(two_actors(0.0), 500).calibration(50, selection="random")
    study = Study(two_actors(0.2), {"r": Reporter(calibration=calibration)}, 60, 2000)
    differed = study.run(threads=2).regret["r"]
    assert_mean(differed, 50 * 0.2)
    assert_mean((differed - 10) ** 2, 50 * 0.2 * 0.8)
    assert differed.equals(study.run(threads=1).regret["r"])


def test_a_trial_may_list_its_arms_in_another_order():
    def bandit(labels):
        world = SCM({"X": Categorical([0.5, 0.5], labels), "Y": lambda X: X == "new"})
        return Bandit(world, treatment="X", outcome="Y")

    calibration = HIRCT(bandit(["new", "old"]), 200).calibration(200, selection="random")
    study = Study(bandit(["old", "new"]), {"ts": Thompson(calibration=calibration)}, 50, 20)
    assert (study.run().regret["ts"] == 0).all()


def test_a_trial_must_hold_what_the_online_actors_read():
    online = two_actors(0.1, mood=Bernoulli(0.5), A=lambda mood: mood)
    agent = Thompson(calibration=HIRCT(two_actors(0.0), 50).calibration(5, selection="random"))
    with pytest.raises(ScmsimError, match="no 'mood'"):
        Study(online, {"ts": agent}, 5, 1).run()
