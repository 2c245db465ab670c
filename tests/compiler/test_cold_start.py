"""What makes a first run quick changes no result, and compiles nothing twice."""

import io
import time

import pandas as pd
import pytest

from scmsim import (
    SCM,
    Bandit,
    Bernoulli,
    Categorical,
    Clock,
    Linear,
    Logistic,
    Normal,
    ScmsimError,
    Study,
    Table,
    progress,
)
from scmsim.agents import UCB1, Thompson
from scmsim.compiler import disk_cache, kernel, side_by_side
from scmsim.engine import assembly


def in_both_engines(monkeypatch, job):
    for in_numpy in (True, False):
        monkeypatch.setattr(assembly, "_is_small", lambda *_, on=in_numpy, **__: on)
        yield job()


def every_generic_step():
    return SCM(
        {
            "t": Clock(),
            "site": Categorical([0.1, 0.2, 0.3, 0.15, 0.25], labels=list("abcde")),
            "wide": Categorical([1 / 300] * 300),
            "frail": Table(["site"], [[1 - p, p] for p in (0, 0.1, 0.5, 0.9, 1)]),
            "age": Normal(Linear({"frail": 10, "t": 0.01}, intercept=60), 5),
            "dose": lambda frail, site: 2.5 * frail + (site == "b"),
            "X": Bernoulli(Logistic({"age": 0.05, "dose": 1}, intercept=-3)),
            "Y": Bernoulli(lambda X, frail: 0.3 + 0.4 * (X ^ frail)),
        }
    )


def test_numpy_and_the_kernel_draw_the_same_bits(monkeypatch):
    found = in_both_engines(monkeypatch, lambda: every_generic_step().sample(20_000, seed=3))
    pd.testing.assert_frame_equal(*found, check_exact=True)


@pytest.mark.parametrize("equation", [Linear({"U": 1e308}), Bernoulli(Linear({"U": 1}))])
def test_numpy_and_the_kernel_refuse_alike(monkeypatch, equation):
    def message():
        with pytest.raises(ScmsimError, match="'Y'") as refusal:
            SCM({"U": Normal(0, 5), "Y": equation}).sample(100, seed=0)
        return str(refusal.value)

    assert len(set(in_both_engines(monkeypatch, message))) == 1


def regret_with(outcome, threads=1):
    world = SCM({"U": Bernoulli(0.5), "X": Bernoulli(0.5), "Y": outcome})
    bandit = Bandit(world, treatment="X", outcome="Y")
    return Study(bandit, {"a": Thompson(), "b": UCB1()}, 50, 4).run(threads).regret


@pytest.fixture
def compiled_here(monkeypatch):
    """Whether each kernel that gets loaded was missing from the disk."""
    found, load = [], kernel.Kernel._compile

    def counted(own, digest, *rest):
        found.append(not disk_cache.is_on_disk(digest))
        return load(own, digest, *rest)

    monkeypatch.setattr(kernel.Kernel, "_compile", counted)
    return found


def test_an_edit_to_an_equation_or_a_number_compiles_nothing(request):
    regret_with(Bernoulli(lambda X, U: 0.2 + 0.5 * X * U))
    compiled_here = request.getfixturevalue("compiled_here")
    regret_with(Bernoulli(lambda X, U: 0.3 + 0.5 * X * U))
    regret_with(Bernoulli(lambda X, U: 0.9 if X == U else 0.4 * X))
    assert not compiled_here


def test_another_process_compiles_what_this_one_then_loads(tmp_path, monkeypatch, compiled_here):
    def scaled(factor):
        def scale(x):
            return factor * x

        return kernel.Call(kernel.compiled(scale), (1.0,))

    monkeypatch.setenv("SCMSIM_CACHE", str(tmp_path))
    monkeypatch.setattr(side_by_side, "MOST_PROCESSES", 2)
    monkeypatch.setattr(side_by_side, "_FEWEST_BYTES", 0)
    calls = [scaled(17), scaled(19)]
    side_by_side.compile_together(calls, 2)
    assert [call.kernel(*call.arguments) for call in calls] == [17, 19]
    assert compiled_here == [True, False]


@pytest.mark.parametrize("is_terminal", [True, False])
@pytest.mark.parametrize(
    "display", [progress.compiling_notice, lambda: progress.progress_bar(9, True)]
)
def test_only_a_terminal_is_told_of_long_work(monkeypatch, display, is_terminal):
    class Errors(io.StringIO):
        def isatty(self):
            return is_terminal

    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", errors := Errors())
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0)
    with display():
        time.sleep(0.3)
    assert "Compiling" in errors.getvalue() if is_terminal else not errors.getvalue()
