"""`compare`: two models on the same feeds, by output and by node. docs/verifying.md specifies its document."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from atc_det.diagnostics.distances import Distance, fingerprint, measure, spell
from atc_det.diagnostics.loaded_model import Feeds, GivenFeeds, LoadedModel, names_files
from atc_det.diagnostics.tables import indented, plain, table
from atc_det.diagnostics.tracing import Run
from atc_det.formats.conversion import converted, declared_dtype
from atc_det.inspection.pages import asset, page
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.system.files import reading

SCHEMA_VERSION = 1
_LISTED_NODES, _GENERATED_ROWS = 10, 2
_HEADING = "values that differ", "largest ULP", "absolute", "relative", "cosine"


@dataclass(frozen=True)
class Side:
    """`level` is None for an ONNX file. The trace is `exact` if it ended in the bytes of the whole run."""

    path: str
    level: int | None
    exact: bool

    def __str__(self) -> str:
        return f"{plain(self.path)} ({'ONNX Runtime' if self.level is None else f'level {self.level}'})"


@dataclass(frozen=True)
class Compared:
    """A tensor, with the source node that makes it."""

    name: str
    type: str
    distance: Distance
    node: str | None = None
    op_type: str | None = None

    @property
    def document(self) -> dict[str, Any]:
        maker = {} if self.node is None else {"node": self.node, "op_type": self.op_type}
        return {"name": self.name, **maker, "type": self.type, "equal": self.distance.equal, **asdict(self.distance)}


@dataclass(frozen=True, repr=False)
class Comparison:
    """True if every output has the same bytes on both sides."""

    a: Side
    b: Side
    seed: int
    generated: bool
    feeds: dict[str, str]
    outputs: list[Compared]
    nodes: list[Compared]
    notes: list[str]

    @property
    def passed(self) -> bool:
        return all(output.distance.equal for output in self.outputs)

    @property
    def first_divergence(self) -> Compared | None:
        return next((node for node in self.nodes if not node.distance.equal), None)

    @property
    def document(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "schema_version": SCHEMA_VERSION,
            "passed": self.passed,
            "a": asdict(self.a),
            "b": asdict(self.b),
            "seed": self.seed,
            "generated": self.generated,
            "feeds": self.feeds,
            "outputs": [output.document for output in self.outputs],
            "first_divergence": self.first_divergence and self.first_divergence.document,
            "nodes": [node.document for node in self.nodes],
            "notes": self.notes,
        }

    @property
    def html(self) -> str:
        """What `--html` writes."""
        styles, scripts = ([asset(f"comparison.{kind}", __package__)] for kind in ("css", "js"))
        return page("atc-det compare", self.document, "<main></main>", styles, scripts)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.text()

    def text(self, all_nodes: bool = False) -> str:
        return "\n".join(self._lines(all_nodes))

    def _lines(self, all_nodes: bool) -> Iterator[str]:
        source = f"inputs generated with seed {self.seed}" if self.generated else "the given inputs"
        yield f"{self.a} against {self.b}, on {source}\n"
        rows = [(plain(output.name), *_cells(output.distance)) for output in self.outputs]
        yield from table([("output", *_HEADING), *rows], "<>>>>>")
        differing = [node for node in self.nodes if not node.distance.equal]
        yield f"\n{len(differing):,} of the {len(self.nodes):,} tensors that both sides compute differ."
        if first := self.first_divergence:
            yield f"First divergence: {plain(first.op_type or '')} node {first.node!r}, in its output {first.name!r}"
        if listed := self.nodes if all_nodes else differing[:_LISTED_NODES]:
            rows = [(plain(f"{node.op_type} {node.node}"), *_cells(node.distance)) for node in listed]
            yield from ("", *table([("node", *_HEADING), *rows], "<>>>>>"))
        if len(listed) < len(differing):
            yield f"and {len(differing) - len(listed):,} more, which --nodes lists"
        for note in self.notes:
            yield from ("", *indented(f"Note: {plain(note)}"))
        unequal = sum(not output.distance.equal for output in self.outputs)
        yield f"\nDIFFERENT: {unequal} of {len(self.outputs)} outputs." if unequal else "\nEqual: every output's bytes."


def _cells(distance: Distance) -> tuple[str, ...]:
    if distance.mismatch:
        return (distance.mismatch,)
    errors = distance.max_absolute_error, distance.max_relative_error, distance.cosine_similarity
    numbers = zip((distance.max_ulp, *errors), (",", ".2e", ".2e", ".9f"), strict=True)
    odd = f" ({distance.non_finite:,} NaN or infinite)" if distance.non_finite else ""
    count = "equal bytes" if distance.equal else f"{distance.differing:,} of {distance.values:,}{odd}"
    return count, *("-" if number is None else format(number, form) for number, form in numbers)


def compare(
    a: str | os.PathLike[str],
    b: str | os.PathLike[str],
    feeds: GivenFeeds = None,
    *,
    seed: int | None = None,
    threads: int | None = None,
) -> Comparison:
    """Each side is an artifact, or an ONNX file for ONNX Runtime. `seed` is that of generated inputs and of noise."""
    paths = Path(a), Path(b)
    with tempfile.TemporaryDirectory() as folder:
        artifacts = [_as_artifact(path, Path(folder, side)) for path, side in zip(paths, "ab", strict=True)]
        models = [LoadedModel(path, threads, 0 if seed is None else seed) for path in artifacts]
    names = [sorted(value.name for value in model.inputs) for model in models]
    if names[0] != names[1]:
        problem = f"{str(paths[0])!r} takes {names[0][:8]}, and {str(paths[1])!r} takes {names[1][:8]}"
        raise AtcError(Code.BAD_FEED, f"{problem}. Compare models that have the same inputs.")
    given = _generated(models) if feeds is None else feeds
    runs = [Run(model.read(given if names_files(given) else _at_its_widths(model, given))) for model in models]
    seeds = [(model.session.seed or 0) if seed is None else seed for model in models]
    results = [model.results(run, seed=own) for model, run, own in zip(models, runs, seeds, strict=True)]
    notes: list[str] = []
    traced: list[dict[str, str]] = [{}, {}]
    nodes: list[Compared] = []
    try:
        nodes.extend(_nodes(models, runs, seeds, traced))
    except AtcError as error:
        notes.append(f"The nodes cannot all run one by one. {error.message}")
    sides = []
    for path, artifact, model, own, found in zip(paths, artifacts, models, results, traced, strict=True):
        is_exact = all(fingerprint(own[name]) == digest for name, digest in found.items())
        sides.append(Side(str(path), model.session.level if artifact == path else None, is_exact))
        if not is_exact:
            notes.append(
                f"Run one by one, the nodes of {path} end in other bytes than its whole run, which the outputs show. "
                "Below level 2, fusions and the layout of tensors may change them."
            )
    shapes = {name: spell(feed) for name, feed in runs[0].feeds.items()}
    return Comparison(
        sides[0], sides[1], seed or 0, feeds is None, shapes, [*_outputs(*results)], nodes, [*dict.fromkeys(notes)]
    )


def _as_artifact(path: Path, output: Path) -> Path:
    with reading(path, "model") as file:
        if file.read(2) == b"PK" or path.suffix == ".om":
            return path
    from atc_det.compiler import compile

    return compile(path, output)


def _generated(models: list[LoadedModel]) -> Feeds:
    """One side may have been compiled for fixed shapes."""
    feeds = models[0].generate(_GENERATED_ROWS)[0]
    return feeds if models[1].fits(feeds) else models[1].generate(_GENERATED_ROWS)[0]


def _at_its_widths(model: LoadedModel, feeds: Any) -> Any:
    """One side may have been compiled with --input_fp16_nodes."""
    for value in model.inputs if isinstance(feeds, Mapping) else ():
        feed, dtype = feeds.get(value.name), declared_dtype(value)
        if isinstance(feed, np.ndarray) and dtype is not None and feed.dtype.kind == dtype.kind == "f":
            feeds = {**feeds, value.name: converted(feed, dtype, f"The feed {value.name!r}")}
    return feeds


def _outputs(first: Feeds, second: Feeds) -> Iterator[Compared]:
    if first.keys().isdisjoint(second) and len(first) == len(second):  # Renamed, so they are matched by their places.
        second = dict(zip(first, second.values(), strict=True))
    for name, value in (second | first).items():
        yield Compared(name, spell(value), measure(first.get(name), second.get(name)))


def _nodes(
    models: list[LoadedModel], runs: list[Run], seeds: list[int], traced: list[dict[str, str]]
) -> Iterator[Compared]:
    """In the first side's order. The second side runs only as far ahead as that needs."""

    def walk(side: int) -> Iterator[tuple[tuple[str, str, str], Any]]:
        model = models[side]
        for _, name, (value,) in model.tracer.walk([runs[side]], model.session.threads, seeds[side]):
            if name in model.output_names:
                traced[side][name] = fingerprint(value)
            yield from ((source, value) for source in model.tracer.source_tensors[name] if source[0] in common)

    held = (chain.from_iterable(model.tracer.source_tensors.values()) for model in models)
    common = set.intersection(*({name for name, _, _ in sources} for sources in held))
    ahead, waiting = walk(1), dict[str, Any]()
    for (name, node, op_type), value in walk(0):
        while name not in waiting:
            source, other = next(ahead)
            waiting[source[0]] = other
        yield Compared(name, spell(value), measure(value, waiting.pop(name)), node, op_type)
    for _ in ahead:  # To its outputs, which show whether the trace is exact.
        pass
