"""Takes an artifact apart, and puts it together again with a checksum that is right."""

import json
import zipfile
import zlib
from dataclasses import dataclass

import numpy as np

from atc_det.runtime import artifact
from atc_det.runtime.artifact import archive
from atc_det.runtime.ir.element_types import ELEMENT_TYPES
from atc_det.runtime.ir.graph import DOMAIN, Graph, Node, ValueInfo


@dataclass
class Parts:
    """The JSON members as Python values. One that is set to bytes is written as it is."""

    manifest: dict
    graph: dict
    data: bytes
    outline: dict | None

    @classmethod
    def of(cls, path):
        with zipfile.ZipFile(path) as members:
            documents = {name: json.loads(members.read(name)) for name in members.namelist() if name != archive.DATA}
            data = members.read(archive.DATA)
        return cls(documents[archive.MANIFEST], documents[archive.GRAPH], data, documents.get(archive.OUTLINE))

    def save(self, path):
        entries = {archive.MANIFEST: self.manifest, archive.GRAPH: self.graph}
        entries |= {} if self.outline is None else {archive.OUTLINE: self.outline}
        documents = {name: x if isinstance(x, bytes) else json.dumps(x).encode() for name, x in entries.items()}
        with path.open("w+b") as file:
            archive.write(file, documents, [self.data])
        return path

    def node(self, op_type):
        return next(node for node in self.graph["nodes"] if node["op_type"] == op_type)


def resealed(contents):
    return bytes(contents[:-8]) + b"%08x" % zlib.crc32(contents[:-8])


def described(name, array):
    return ValueInfo(name, f"tensor({ELEMENT_TYPES[array.dtype][1]})", None)


def forge(path, op_type, inputs, weights=(), outputs=1, **attributes):
    """Writes a level-2 artifact of one node that no compiler has checked, and returns its feeds."""
    values = {f"x{index}": np.asarray(x) if isinstance(x, list | np.generic) else x for index, x in enumerate(inputs)}
    names, results = tuple("" if x is None else name for name, x in values.items()), [f"y{n}" for n in range(outputs)]
    constants = {f"x{index}": values[f"x{index}"] for index in weights}
    feeds = {name: x for name, x in values.items() if x is not None and name not in constants}
    graph = Graph(
        tuple(described(name, x) for name, x in feeds.items()),
        tuple(ValueInfo(name, "unknown", None) for name in results),
        (Node(op_type, DOMAIN if op_type.startswith("Strict") else "", names, tuple(results), attributes),),
        constants,
    )
    save_graph(graph, path)
    return feeds


def save_graph(graph, path):
    artifact.write(artifact.Artifact(artifact.Manifest(2, {"seed": None}, "0" * 64, {"": 24}, "a test"), graph), path)
