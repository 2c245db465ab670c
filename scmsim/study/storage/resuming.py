"""Decide whether a folder holds the study that is about to run, so that results never mix."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from scmsim.engine.threads import in_order
from scmsim.errors import ScmsimError, listing, warn
from scmsim.progress import progress_bar
from scmsim.study.record import Record, pieces
from scmsim.study.running.job import Job
from scmsim.study.storage.identity import changes, may_be_the_same
from scmsim.study.storage.part_files import cells_with_parts, read_part, write_part
from scmsim.study.storage.store import Store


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
            assert job.game
            job.game.keeps_arms = old.keeps_arms
            _keep_earlier_stream(job, old)
            if not (found := changes(old, new)):
                # A fingerprint cannot see into libraries, so under others a repetition is rerun.
                if old.versions != new.versions and not reproduces(job, old, most=1):
                    used = ", ".join(f"{name} {number}" for name, number in old.versions.items())
                    raise ScmsimError(
                        f"{store.folder} was stored with {used}, and today's versions give other "
                        "results. Install those to resume it, or choose another folder."
                    )
            # With all stored results alike, going on gives what an unbroken run would.
            elif may_be_the_same(old, new, job.tied_to_release) and reproduces(job, old):
                recognised.append((old, new))
            else:
                more = f"; and {len(found) - 8} more" if len(found) > 8 else ""
                where = f"at {new.label}, " if new.parameters else ""
                raise _refusal(store, where + "; ".join(found[:8]) + more)
    for old, new in recognised:
        store.records[old.cell] = replace(old, fingerprint=new.fingerprint, versions=new.versions)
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

    def agrees(group: range, stop: threading.Event) -> bool:
        index, first = divmod(group.start, old.part_size)
        again = game.played(old.seed, group, stop, advance).finals
        stored = parts[index].finals[:, first : first + len(group)]
        same = np.isclose(again, stored, 1e-9, 0, True).all(axis=(1, 2))
        # With the fingerprint unchanged, an agent whose sampler is new need not repeat its choices.
        is_excused = old.fingerprint == job.record.fingerprint and old.earlier_repetitions > 0
        return bool((same | (is_excused & (game.sampler_versions() > 1))).all())

    with progress_bar(old.horizon * sum(map(len, groups)), progress) as advance:
        game.compile()
        same = all(in_order(agrees, groups, threads if len(groups) > 1 else 1))
    game.release()
    return same


def _refusal(store: Store, reason: str) -> ScmsimError:
    return ScmsimError(
        f"{store.folder} holds the results of another study: {reason}. Nothing was changed. "
        "Choose another folder, or undo the change."
    )
