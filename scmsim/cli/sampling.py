"""`scmsim sample`. Rows are written in chunks, so memory does not grow with their number."""

import itertools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from scmsim import SCM
from scmsim.cli.output import print_json
from scmsim.errors import ScmsimError, whole_number
from scmsim.io.files import write_csv, writing
from scmsim.loader import Scenario, pairs, value_of
from scmsim.scm import world_of

_CELLS_A_CHUNK = 2**23
_MOST_JSON_ROWS = 100_000


def sample(
    reference: str,
    settings: Sequence[str],
    do: Sequence[str],
    n: int,
    seed: int,
    include_latent: bool,
    out: Path | None,
    json: bool,
) -> None:
    if out and out.suffix.lower() not in (".csv", ".parquet"):
        raise ScmsimError(f"--out must end in .csv or .parquet, which {out} does not.")
    if json and not out and n > _MOST_JSON_ROWS:
        raise ScmsimError(f"--json prints at most {_MOST_JSON_ROWS:,} rows. Use --out for more.")
    world = _intervened(_world(reference, settings), do)
    whole_number(n, "--n")
    size = max(1, _CELLS_A_CHUNK // len(world.graph))
    chunks = (
        world.sample(min(size, n - start), seed, include_latent=include_latent, start=start)
        for start in range(0, n, size)
    )
    if out:
        with writing(out) as draft:
            (_to_parquet if out.suffix.lower() == ".parquet" else _to_csv)(chunks, draft)
        print(f"Wrote {n:,} rows to {out}", file=sys.stderr)
    if json:
        print_json({"rows": n} if out else {"rows": n, "data": pd.concat(chunks).to_dict("list")})
    elif not out:
        for index, chunk in enumerate(chunks):
            write_csv(chunk, sys.stdout, header=not index)


def _world(reference: str, settings: Sequence[str]) -> SCM:
    if not reference.lower().removesuffix(".gz").endswith((".bif", ".xml", ".xmlbif", ".bifxml")):
        return Scenario(reference).world(settings)
    if settings:
        raise ScmsimError("A network has no parameters for --set. To fix a variable, use --do.")
    return SCM.from_bif(reference)


def _intervened(world: SCM, do: Sequence[str]) -> SCM:
    def setting(name: str, text: str) -> object:
        labelled = world_of(world).node(name).domain.kind == "label"
        return text if labelled else value_of(text)

    return world.do({name: setting(name, text) for name, text in pairs(do).items()})


def _to_csv(chunks: Iterator[pd.DataFrame], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for index, chunk in enumerate(chunks):
            write_csv(chunk, file, header=not index)


def _to_parquet(chunks: Iterator[pd.DataFrame], path: Path) -> None:
    import pyarrow.parquet

    tables = (pyarrow.Table.from_pandas(chunk, preserve_index=False) for chunk in chunks)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)
