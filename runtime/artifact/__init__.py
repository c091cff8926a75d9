"""The .om file, which docs/artifact.md specifies. Kernels use raw pointers, so reading one trusts nothing in it."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from atc_det.runtime.artifact import archive
from atc_det.runtime.artifact.consistency import check_graph, check_shape_limits
from atc_det.runtime.artifact.decoding import check_outline, decode_graph, decode_shape_limits
from atc_det.runtime.artifact.documents import InconsistentError, expect, get, typed, wrong
from atc_det.runtime.artifact.encoding import Encoder
from atc_det.runtime.errors import AtcError, Code, OperandError
from atc_det.runtime.graph import FAMILIES, Graph
from atc_det.runtime.shape_limits import ShapeLimits
from atc_det.runtime.system.files import reading, replacing
from atc_det.runtime.system.float_environment import default_float_environment
from atc_det.runtime.system.forks import fork_lock

FORMAT_VERSION = 1
NUMERICS_VERSION = 1


@dataclass(frozen=True)
class Manifest:
    level: int
    options: dict[str, Any]
    source_sha256: str
    opsets: dict[str, int]
    producer: str
    shape_limits: ShapeLimits = field(default_factory=ShapeLimits)
    format: int = FORMAT_VERSION
    numerics: int = NUMERICS_VERSION


@dataclass(frozen=True)
class Artifact:
    """Once read, `contents` maps the whole file, and stays as it was if another file takes its path.

    `outline` is the JSON text of the source graph's structure, or empty. Only `inspect` uses it.
    """

    manifest: Manifest
    graph: Graph
    contents: memoryview = field(default=memoryview(b""), repr=False, compare=False)
    outline: bytes | memoryview = field(default=b"", repr=False, compare=False)


def write(artifact: Artifact, path: Path) -> None:
    encoder = Encoder()
    entries = {archive.MANIFEST: asdict(artifact.manifest), archive.GRAPH: encoder.graph(artifact.graph)}
    documents: dict[str, bytes | memoryview] = {
        name: json.dumps(entry, separators=(",", ":")).encode() for name, entry in entries.items()
    }
    if artifact.outline:
        documents[archive.OUTLINE] = artifact.outline
    with replacing(path) as file:
        archive.write(file, documents, (blob.data for blob in encoder.blobs()))


def read(path: Path) -> Artifact:
    with reading(path, "artifact") as file:
        problem = archive.objection(file)
        try:
            if problem is None:
                return _checked(archive.Archive(file), path)
        except InconsistentError as error:
            problem = f"is inconsistent: {error}"
    raise AtcError(Code.BAD_ARTIFACT, f"{str(path)!r} {problem}. Compile the ONNX model with: atc-det --model FILE")


def _checked(members: archive.Archive, path: Path) -> Artifact:
    manifest = _manifest(members.document(archive.MANIFEST), path)
    members.check_layout()  # After the version, since a newer format may have other members.
    graph = decode_graph(members.document(archive.GRAPH), members.member(archive.DATA))
    check_graph(graph, manifest.level)
    check_shape_limits(manifest.shape_limits, graph)
    if manifest.level:
        with default_float_environment(), fork_lock:  # Importing works out the recipes' constants.
            from atc_det.runtime.artifact.conformance import check_nodes  # Level 0 never loads Numba.

        try:
            check_nodes(graph, manifest.level)
        except OperandError as error:
            raise AtcError(Code.NEWER_ARTIFACT, f"{str(path)!r} cannot run: {error}. Upgrade atc-det.") from None
    outline = members.member(archive.OUTLINE) if members.has(archive.OUTLINE) else b""
    if outline:
        check_outline(members.document(archive.OUTLINE))
    return Artifact(manifest, graph, members.contents, outline)


def _manifest(entry: dict[str, Any], path: Path) -> Manifest:
    for key, newest in ("format", FORMAT_VERSION), ("numerics", NUMERICS_VERSION):
        if (version := get(entry, key, int)) > newest:
            raise AtcError(
                Code.NEWER_ARTIFACT,
                f"{str(path)!r} has {key} version {version}, and this release stops at {newest}. Upgrade atc-det.",
            )
        expect(version > 0, f"there is no {key} version {version}")
    level, options, sha256 = get(entry, "level", int), get(entry, "options", dict), get(entry, "source_sha256", str)
    expect(level == 0 or level in FAMILIES, f"there is no level {level}")
    expect("seed" in options, "its options lack the seed")
    if options["seed"] is not None and not 0 <= typed(options["seed"], int, "the seed") < 2**64:
        raise wrong("the seed", options["seed"], "a whole number of 64 bits")
    if not re.fullmatch("[0-9a-f]{64}", sha256):
        raise wrong("source_sha256", sha256, "a digest")
    opsets = {typed(domain, str, "a domain"): version for domain, version in get(entry, "opsets", dict).items()}
    expect(all(type(version) is int and abs(version) < 2**63 for version in opsets.values()), "an opset is no integer")
    limits = decode_shape_limits(entry["shape_limits"]) if "shape_limits" in entry else ShapeLimits()
    producer = get(entry, "producer", str)
    return Manifest(level, options, sha256, opsets, producer, limits, entry["format"], entry["numerics"])
