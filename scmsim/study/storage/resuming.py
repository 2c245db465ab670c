"""Decide whether a folder holds the study that is about to run, so that results never mix."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from scmsim.engine.threads import in_order
from scmsim.errors import ScmsimError, listing, warn
from scmsim.progress import progress_bar
from scmsim.study.part import REASON
from scmsim.study.record import Record, pieces
from scmsim.study.running.job import Job
from scmsim.study.storage.identity import changes, may_be_the_same
from scmsim.study.storage.part_files import cells_with_parts, read_part, write_part
from scmsim.study.storage.store import Store

_FEWEST_REPLAYED, _TRIALS_REPLAYED = 32, 2**18


def admit(store: Store, jobs: Sequence[Job], threads: int, progress: bool) -> None:
    """Number the jobs' cells as they are stored. Cells that this run lacks stay as they are."""
    names = list(jobs[0].record.parameters)
    if store.records and set(swept := list(store.records[0].parameters)) != set(names):
        raise _refusal(store, f"it sweeps {listing(swept)}, and this run {listing(names)}")
    stored = {frozenset(old.parameters.items()): old for old in store.records}
    begun, recognised = cells_with_parts(store.folder), []
    reproduces = partial(_reproduces, threads=threads, progress=progress)
    for job in jobs:
        new, job.folder = job.record, store.folder
        old = stored.get(frozenset(new.parameters.items()))
        new.cell = old.cell if old else len(store.records)
        if not old:
            store.records.append(new)
        elif old.cell not in begun:  # Such as one that failed, and has been mended.
            store.records[old.cell] = Record(old.parameters, cell=old.cell)
        elif old.fingerprint and new.fingerprint:
            # All parts of a cell hold the same things, and format 1's hold nothing of the arms.
            new.arms, new.keeps_arms = old.arms and new.arms, old.keeps_arms
            new.stages = old.stages  # They also decide the size of a part.
            assert job.game
            job.game.keeps_arms = old.keeps_arms
            _keep_earlier_stream(job, old)
            if not (found := changes(old, new)):
                # A fingerprint cannot see files, the environment or libraries.
                some = max(min(_FEWEST_REPLAYED, old.group_size), old.repetitions // 50)
                if not job.game.holds_gil:
                    some = max(some, min(_TRIALS_REPLAYED // old.horizon, old.part_size))
                if not reproduces(job, old, most=some):
                    raise _refusal(store, _unseen_change(old, new))
            # With all stored results alike, going on gives what an unbroken run would.
            elif may_be_the_same(old, new) and reproduces(job, old):
                recognised.append((old, new))
            else:
                more = f"; and {len(found) - 8} more" if len(found) > 8 else ""
                where = f"at {new.label}, " if new.parameters else ""
                raise _refusal(store, where + "; ".join(found[:8]) + more)
    for old, new in recognised:
        store.records[old.cell] = replace(
            old, fingerprint=new.fingerprint, versions=new.versions, arm_means=new.arm_means
        )
        for index in range(len(old.parts)):
            if part := read_part(store.folder, old, index):
                write_part(store.folder, new, index, part)  # Its checksum covers the fingerprint.
        store.note([new])
    for record in (job.record for job in jobs):
        for remark in record.remarks[len(record.notes) :]:
            warn(remark)


def _keep_earlier_stream(job: Job, old: Record) -> None:
    """Note how many of the stored repetitions an earlier sampler played."""
    new, folder = job.record, job.folder
    assert folder
    if old.sampler_version < new.sampler_version:
        old.sampler_version = new.sampler_version
        for index, repetitions in reversed(list(enumerate(old.parts))):
            if part := read_part(folder, old, index):
                old.earlier_repetitions = repetitions.start + len(part)
                break
    new.earlier_repetitions = old.earlier_repetitions


def _reproduces(job: Job, old: Record, threads: int, progress: bool, most: int = 2**63) -> bool:
    """Whether playing the stored repetitions again, or the first `most`, gives their results."""
    game, folder = job.game, job.folder
    wanted = pieces(range(old.repetitions)[:most], old.part_size)
    assert game
    assert folder
    parts = {i: part for i in range(len(wanted)) if (part := read_part(folder, old, i))}
    groups = [g for i in parts for g in pieces(wanted[i][: len(parts[i])], old.group_size)]

    is_unchanged = old.fingerprint == job.record.fingerprint
    # Releases differ in how they break a tie for the recommended arm, and some kept no reasons.
    is_same_release = old.versions["scmsim"] == job.record.versions["scmsim"]
    skipped = set() if is_same_release else {"recommended", REASON}

    def agrees(group: range, stop: threading.Event) -> bool:
        index, first = divmod(group.start, old.part_size)
        again = game.played(old.seed, group, stop, advance)
        same = _same_by_agent(again, parts[index], first, skipped)
        if is_unchanged and old.earlier_repetitions:
            same |= game.sampler_versions() > 1
        if is_unchanged and not same.all():
            # What draws from a generator of its own repeats nothing, so a replay cannot judge it.
            same |= ~_same_by_agent(again, game.played(old.seed, group, stop), 0, skipped)
        return bool(same.all())

    with progress_bar(old.horizon * sum(map(len, groups)), progress) as advance:
        game.compile()
        same = all(in_order(agrees, groups, threads if len(groups) > 1 else 1))
    game.release()
    return same


def _same_by_agent(part: Any, stored: Any, first: int, skipped: set[str]) -> Any:
    """Whether `part` equals the repetitions of `stored` from `first` on."""
    ours, theirs = part.by_repetition(), stored.by_repetition()
    same = np.ones(len(part.finals), bool)
    for name in (ours.keys() & theirs.keys()) - skipped:
        close = np.isclose(ours[name], theirs[name][:, first : first + len(part)], 1e-9, 0, True)
        same &= close.reshape(len(same), -1).all(axis=1)
    return same


def _unseen_change(old: Record, new: Record) -> str:
    found = f"its first repetitions{new.where} give other results when they are played again"
    if old.versions == new.versions:
        return f"{found}, so something that the study reads has changed, such as a file"
    used = ", ".join(f"{name} {number}" for name, number in old.versions.items())
    return f"{found}, and it was stored with {used}"


def _refusal(store: Store, reason: str) -> ScmsimError:
    return ScmsimError(
        f"{store.folder} holds the results of another study: {reason}. Nothing was changed. "
        "Choose another folder, or undo the change."
    )
