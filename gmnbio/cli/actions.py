"""What the commands do with their options, once for the command line and the workflow."""

import json
import logging
import os
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import gmnbio as gb
from gmnbio.errors import InputError

if TYPE_CHECKING:
    from anndata import AnnData

Root = str | list[str] | None

# The options of `gb.read` that decide what a model's features are.
SHAPING = ("features", "recipe", "derived", "image_size")

logger = logging.getLogger("gmnbio")


def check_outputs(
    outputs: Iterable[Path | None], inputs: Iterable[Path | None], formats: Sequence[str] | None = None
) -> None:
    """Refuse, before any work is done, outputs that cannot be written or would replace an input."""
    targets = [path for path in outputs if path]
    sources = [path for path in inputs if path and path.exists()]
    for target in targets:
        if target.exists() and any(
            target.samefile(s) or s.resolve() in target.resolve().parents for s in sources
        ):
            raise InputError(f"{target} is an input and would be overwritten; choose another output.")
        if formats and target.suffix.lower() not in formats:
            raise InputError(f"Cannot write {target}: its name must end in {', '.join(formats)}.")
        if target.is_dir():
            raise InputError(f"Cannot write {target}: it is a folder.")
    for one, other in combinations(targets, 2):
        if one.resolve() == other.resolve():
            raise InputError(f"{one} is given for two outputs; name them differently.")


def check_results(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """`check_outputs` for what `save` writes."""
    check_outputs(outputs, inputs, (*gb.io.ENDINGS, ".h5"))


def root_columns(root: Root, source: Path) -> list[str]:
    """The columns that ``COLUMN=VALUE`` roots name, which must not be taken for features."""
    if source.is_dir():  # It has no such columns, but may have an image named t=0.png.
        return []
    texts = [root] if isinstance(root, str) else root or []
    return [text.partition("=")[0].strip() for text in texts if "=" in text]


def load(source: Path, *columns: str | None, annotations: list[str] | None, **reading: Any) -> "AnnData":
    """Read an input, keeping the named `columns` out of the features."""
    logger.info("Reading %s", source)
    aside = list(dict.fromkeys(filter(None, [*columns, *(annotations or [])])))
    return gb.read(source, annotations=aside, backed=True, **reading)


def remember_reading(adata: "AnnData", reading: dict[str, Any]) -> None:
    """Store the options that shaped the features with the model, so that `apply` can repeat them."""
    shaping = {name: reading[name] for name in SHAPING if reading[name]}
    adata.uns["gmn"]["reading"] = json.dumps(shaping)


def image_step(adata: "AnnData", wanted: Mapping[str, Any]) -> None:
    """Compute the silhouettes or pretrained features that `wanted` names as its layer or use_rep."""
    if wanted.get("layer") == "silhouette" and "silhouette" not in adata.layers:
        gb.pp.silhouettes(adata)
    if wanted.get("use_rep") == "X_pretrained" and "X_pretrained" not in adata.obsm:
        gb.pp.pretrained(adata)


def with_series(
    settings: dict[str, Any], reading: Mapping[str, Any], wanted: Mapping[str, Any]
) -> dict[str, Any]:
    """`settings` with the series in known order read, in the way that shaped the input's features."""
    settings = dict(settings)
    paths, time = settings.pop("series"), settings.pop("series_time")
    if settings["method"] != "pointer":
        return settings
    shaping = {name: reading[name] for name in SHAPING if reading.get(name)}
    series = [load(path, time, annotations=None, **shaping) for path in paths]
    for one in series:
        image_step(one, wanted)
    return settings | {"series": series, "time": time}


def train(adata: "AnnData", *, time: str | None, device: str, **settings: Any) -> None:
    """Order `adata`, and say so if that leaves a GPU which the job was given idle."""
    from gmnbio.chain import resolve_device

    idle_gpu = []
    granted = os.environ.get("CUDA_VISIBLE_DEVICES", "") not in ("", "-1", "NoDevFiles")
    if device == "auto" and granted and resolve_device(device).type == "cpu":
        idle_gpu.append("This job was given a GPU that torch cannot use, so it trains on the CPU.")
        logger.warning("Warning: %s Install a CUDA build of torch, or ask for no GPU.", *idle_gpu)
    logger.info("Ordering %d samples", adata.n_obs)
    gb.tl.pseudotime(adata, time_key=time, device=device, **settings)
    adata.uns["gmn"]["notes"] = [*adata.uns["gmn"]["notes"], *idle_gpu]


def render(
    adata: "AnnData",
    path: Path,
    *,
    metrics: dict[str, Any],
    source: Path,
    title: str,
    command: str | None = None,
) -> None:
    """Write the report's page, with the trends along the order unless the features are pixels."""
    from gmnbio.ordered import Ordered
    from gmnbio.report import provenance, write_report

    if Ordered(adata).kind != "images":
        logger.info("Finding trends")
        gb.tl.trends(adata)
    logger.info("Writing the report")
    command = command or shlex.join(["gmnbio", *sys.argv[1:]])
    write_report(adata, path, metrics=metrics, provenance=provenance(source, command), title=title)


def save(adata: "AnnData", outputs: Iterable[Path]) -> None:
    """Write every output, or none if one fails."""
    with ExitStack() as pending:
        for output in outputs:
            logger.info("Writing %s", output)
            partial = pending.enter_context(gb.io.atomic(output))
            if output.suffix.lower() == ".h5":
                gb.io.write_model(adata.uns["gmn"], partial)
            else:
                gb.io.write(adata, partial)


def save_json(content: Any, output: Path) -> None:
    with gb.io.atomic(output) as partial:
        partial.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n")


def summarise(adata: "AnnData", written: Iterable[Path | None], score: str | None = None) -> None:
    """Print the verdict, then what was decided on the way to it."""
    from gmnbio.report import verdict_sentence

    fit = adata.uns["gmn"]
    flags = adata.obs["gmn_flag"].value_counts().drop("ok", errors="ignore")
    flagged = "".join(f", {count:,} {flag}" for flag, count in flags.items() if count)
    notes = [*adata.uns.get("gmn_input", {}).get("notes", ()), *fit["transform"]["notes"], *fit["notes"]]
    lines = [
        f"Verdict: {fit['verdict']}. {verdict_sentence(fit['verdict'])}",
        f"{adata.n_obs:,} samples{flagged}; {fit['topology']} topology.",
        score,
        *(f"- {note}" for note in dict.fromkeys(notes)),
        f"Wrote {', '.join(str(path) for path in written if path)}",
    ]
    click.echo("\n".join(filter(None, lines)))
