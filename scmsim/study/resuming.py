"""Decide whether a folder holds the study that is about to run, so that results never mix."""

import threading
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scmsim.engine.threads import in_order
from scmsim.errors import ScmsimError, listing
from scmsim.io.progress import progress_bar
from scmsim.study.identity import changes, may_be_the_same
from scmsim.study.job import Job
from scmsim.study.part import Part, cells_with_parts, read_part, write_part
from scmsim.study.record import Record, pieces
from scmsim.study.store import Store


def admit(store: Store, jobs: Sequence[Job], threads: int, progress: bool) -> None:
    """Number the jobs' cells as they are stored. Cells that this run lacks stay as they are."""
    names = list(jobs[0].record.parameters)
    if store.records and set(swept := list(store.records[0].parameters)) != set(names):
        raise _refusal(store, f"it sweeps {listing(swept)}, and this run {listing(names)}")
    stored = {frozenset(old.parameters.items()): old for old in store.records}
    begun, recognised = cells_with_parts(store.folder), []
    for job in jobs:
        new, job.folder = job.record, store.folder
        old = stored.get(frozenset(new.parameters.items()))
        new.cell = old.cell if old else len(store.records)
        if not old:
            store.records.append(new)
        elif old.cell not in begun:  # Such as one that failed, and has been mended.
            store.records[old.cell] = Record(old.parameters, cell=old.cell)
        elif old.fingerprint and new.fingerprint:
            if not (found := changes(old, new)):
                _confirm_versions(store, job, old)
            elif may_be_the_same(old, new, job.tied_to_release) and _gives_all_stored_results(
                store, job, old, threads, progress
            ):
                recognised.append((old, new))
            else:
                more = f"; and {len(found) - 8} more" * (len(found) > 8)
                where = f"at {new.label}, " * bool(new.parameters)
                raise _refusal(store, where + "; ".join(found[:8]) + more)
    for old, new in recognised:
        store.records[old.cell] = replace(old, fingerprint=new.fingerprint, versions=new.versions)
        for index in range(len(old.parts)):
            if part := read_part(store.folder, old, index):
                write_part(store.folder, new, index, part)  # Its checksum covers the fingerprint.
        store.note([new])


def _confirm_versions(store: Store, job: Job, old: Record) -> None:
    """A fingerprint cannot see into libraries, so under other versions a repetition is rerun."""
    first = old.versions != job.record.versions and read_part(store.folder, old, 0)
    if first and job.arena:
        again = Part.played(job.arena, old.seed, range(1))
        job.arena.release()
        if not np.allclose(again.finals, first.finals[:, :1], rtol=1e-9, atol=0):
            used = ", ".join(f"{name} {number}" for name, number in old.versions.items())
            raise ScmsimError(
                f"{store.folder} was stored with {used}, and today's versions give other "
                "results. Install those to resume it, or choose another folder."
            )


def _gives_all_stored_results(
    store: Store, job: Job, old: Record, threads: int, progress: bool
) -> bool:
    """If so, going on gives what an unbroken run would, whatever the fingerprints say."""
    arena = job.arena
    assert arena
    parts = {i: part for i in range(len(old.parts)) if (part := read_part(store.folder, old, i))}
    groups = (
        group
        for index, part in parts.items()
        for group in pieces(old.parts[index][: len(part)], old.group_size)
    )

    def agrees(group: range, stop: threading.Event) -> bool:
        index, first = divmod(group.start, old.part_size)
        again = Part.played(arena, old.seed, group, stop, advance).finals
        return np.allclose(again, parts[index].finals[:, first : first + len(group)], 1e-9, 0)

    with progress_bar(old.horizon * sum(map(len, parts.values())), progress) as advance:
        arena.compile()
        same = all(in_order(agrees, groups, threads))
    arena.release()
    return same


def _refusal(store: Store, reason: str) -> ScmsimError:
    return ScmsimError(
        f"{store.folder} holds the results of another study: {reason}. Nothing was changed. "
        "Choose another folder, or undo the change."
    )
