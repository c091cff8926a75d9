"""The .om file: an uncompressed ZIP archive whose weights can be mapped. docs/artifact.md specifies it."""

import json
import mmap
import os
import struct
import zipfile
import zlib
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, BinaryIO

from atc_det.runtime.encoding import Decoder, Encoder
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.files import reading, replacing
from atc_det.runtime.graph import Graph
from atc_det.runtime.shape_limits import ShapeLimits

FORMAT_VERSION = 1
NUMERICS_VERSION = 1

_MANIFEST, _GRAPH, _OUTLINE, _DATA = "manifest.json", "graph.json", "outline.json", "data.bin"
_PAGE = 4096
_LOCAL_HEADER = struct.Struct("<26xHH")  # Ends with the lengths of the name and of the extra fields.
_ZIP64_FIELD_BYTES = 20
_PADDING_FIELD = struct.Struct("<HH")
_PADDING_ID = 0xD935
# The archive's comment, and so the file's last bytes: this label and the CRC-32 of all that precedes its digits.
_CHECKSUM_LABEL, _CHECKSUM_DIGITS = b"atc-det crc32 ", 8
_READ_BYTES = 1 << 18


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

    `outline` is the JSON text of the source graph's structure, or empty. Only `inspect` parses it.
    """

    manifest: Manifest
    graph: Graph
    contents: memoryview = field(default=memoryview(b""), repr=False, compare=False)
    outline: bytes | memoryview = field(default=b"", repr=False, compare=False)


def write(artifact: Artifact, path: Path) -> None:
    encoder = Encoder()
    documents = {_MANIFEST: asdict(artifact.manifest), _GRAPH: encoder.graph(artifact.graph)}
    with replacing(path) as file:
        with zipfile.ZipFile(file, "w") as archive:
            for name, document in documents.items():
                archive.writestr(_member(name), json.dumps(document, separators=(",", ":")))
            if artifact.outline:
                archive.writestr(_member(_OUTLINE), artifact.outline)
            data = _member(_DATA)
            header = _LOCAL_HEADER.size + len(_DATA) + _PADDING_FIELD.size + _ZIP64_FIELD_BYTES
            padding = -(file.tell() + header) % _PAGE
            data.extra = _PADDING_FIELD.pack(_PADDING_ID, padding) + bytes(padding)
            with archive.open(data, "w", force_zip64=True) as member:
                for blob in encoder.blobs():
                    member.write(blob.data)
            data.extra = b""  # The directory needs no padding.
            archive.comment = _CHECKSUM_LABEL + bytes(_CHECKSUM_DIGITS)
        file.write(_checksum(file))


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)  # Dated 1980, so that compiling twice gives the same file.
    member.create_system, member.external_attr = 3, 0o100644 << 16
    return member


def _checksum(file: BinaryIO) -> bytes:
    """Leaves the file at the checksum's digits."""
    remaining, crc = file.seek(0, os.SEEK_END) - _CHECKSUM_DIGITS, 0
    file.seek(0)
    while remaining > 0 and (chunk := file.read(min(remaining, _READ_BYTES))):
        remaining, crc = remaining - len(chunk), zlib.crc32(chunk, crc)
    return b"%08x" % crc


def read(path: Path) -> Artifact:
    def refuse(problem: str) -> AtcError:
        return AtcError(
            Code.BAD_ARTIFACT, f"{str(path)!r} {problem}. Compile the ONNX model with: atc-det --model FILE"
        )

    with reading(path, "artifact") as file:
        start = file.read(_LOCAL_HEADER.size + len(_MANIFEST))
        if start.startswith(b"IMOD"):
            raise refuse("is an offline model for Ascend hardware, which atc-det cannot run")
        if not (start.startswith(b"PK\3\4") and start.endswith(_MANIFEST.encode())):
            raise refuse("is not an atc-det artifact")
        if _checksum(file) != file.read():
            raise refuse("is truncated or altered: its checksum does not match")
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = _manifest(json.loads(archive.read(_MANIFEST)), path)
                contents = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
                graph = Decoder(_data_of(contents, archive.getinfo(_DATA))).graph(json.loads(archive.read(_GRAPH)))
                outline = _data_of(contents, archive.getinfo(_OUTLINE)) if _OUTLINE in archive.namelist() else b""
        except (zipfile.BadZipFile, ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            raise refuse(f"is inconsistent ({error})") from error
    return Artifact(manifest, graph, contents, outline)


def _manifest(entry: dict[str, Any], path: Path) -> Manifest:
    for key, newest in ("format", FORMAT_VERSION), ("numerics", NUMERICS_VERSION):
        if entry[key] > newest:
            raise AtcError(
                Code.NEWER_ARTIFACT,
                f"{str(path)!r} has {key} version {entry[key]}, and this release stops at {newest}. Upgrade atc-det.",
            )
    limits = ShapeLimits.from_json(entry["shape_limits"]) if "shape_limits" in entry else ShapeLimits()
    known = {each.name: entry[each.name] for each in fields(Manifest) if each.name != "shape_limits"}
    return Manifest(**known, shape_limits=limits)


def _data_of(contents: memoryview, member: zipfile.ZipInfo) -> memoryview:
    start = member.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack_from(contents, member.header_offset))
    return contents[start : start + member.file_size]
