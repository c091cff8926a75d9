"""An artifact whose checksum is right, but which breaks docs/artifact.md, is refused when it is loaded."""

import copy
import struct
import zipfile

import numpy as np
import pytest

import atc_det
from atc_det.runtime import artifact
from atc_det.runtime.ir.graph import Graph
from tests.runtime.artifact.tampering import Parts, resealed
from tests.support import assert_same_bytes, compile_model, parse

WEIGHTS = {
    "w": np.random.default_rng(0).standard_normal((20, 20), np.float32),
    "bias": np.linspace(0, 1, 20, dtype=np.float32),
}
FEEDS = {"x": np.ones((3, 20), np.float32), "flag": np.array(True)}
MODEL = """g (float[N, 20] x, bool flag) => (float[N, 20] y, float[N, 20] noisy) {
    p = MatMul(x, w)  q = Add(p, bias)  t = Transpose<perm = [1, 0]>(q)
    s = MatMul(q, t)  a = Softmax(s)  o = MatMul(a, q)
    y = If(flag) <then_branch = yes () => (float[N, 20] u) { m = Neg(o)  u = Abs(m) },
                  else_branch = no () => (float[N, 20] v) { v = Relu(o) }>
    noisy = RandomNormalLike(x) }"""


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return [compile_model(parse(MODEL, weights=WEIGHTS), folder, level) for level in range(3)]


def assert_refused(path, words, code="E22001"):
    with pytest.raises(atc_det.AtcError) as caught:
        atc_det.InferenceSession(path)
    assert caught.value.code == code and words in caught.value.message and path.name in caught.value.message


def put(place, /, **entries):
    return lambda parts: place(parts).update(entries)


def manifest(parts):
    return parts.manifest


def graph(parts):
    return parts.graph


def constant(name):
    return lambda parts: parts.graph["constants"][name]


def node(op_type):
    return lambda parts: parts.node(op_type)


def attributes(op_type):
    return lambda parts: parts.node(op_type)["attributes"]


def body(op_type, name):
    return lambda parts: parts.node(op_type)["attributes"][name]["graph"]


def first(place, key):
    return lambda parts: place(parts)[key][0]


def limits(ranges=(), profiles=()):
    return put(manifest, shape_limits={"ranges": dict(ranges), "profiles": list(profiles)})


def nest(parts):
    inner = parts.node("If")
    for _ in range(70):
        branch = inner["attributes"]["else_branch"]["graph"]
        branch["nodes"] = [inner := copy.deepcopy(inner)]


def repeat_a_constant(parts):
    parts.graph = b'{"inputs": [], "outputs": [], "nodes": [], "constants": {"w": {}, "w": {}}}'


PRODUCT, ATTENTION, NOISE = "StrictMatMul", "StrictAttentionBlock", "StrictRandomNormalLike"
EPILOGUE, BRANCH = body(PRODUCT, "epilogue"), body("If", "then_branch")
# Each change, and the words that its refusal must hold.
CHANGES = [
    (put(manifest, level=3), "no level 3"),
    (put(manifest, level=True), "level is True"),
    (put(manifest, level=1), "does not belong at level 1"),
    (put(manifest, level=0), "not one Model node"),
    (put(manifest, format=0), "no format version 0"),
    (put(manifest, numerics="1"), "numerics is '1'"),
    (put(manifest, options={}), "lack the seed"),
    (put(manifest, options={"seed": -1}), "the seed is -1"),
    (put(manifest, options={"seed": 0.5}), "the seed is 0.5"),
    (put(manifest, source_sha256="<b>"), "not a digest"),
    (put(manifest, opsets={"": "20"}), "opset"),
    (put(manifest, producer="\ud800"), "producer"),
    (lambda parts: parts.manifest.pop("producer"), "'producer'"),
    (lambda parts: setattr(parts, "manifest", []), "not an object"),
    (lambda parts: setattr(parts, "manifest", b"\xff"), "not valid JSON"),
    (lambda parts: setattr(parts, "graph", b"[" * 100_000), "nested too deeply"),
    (lambda parts: setattr(parts, "graph", b"9" * 100_000), "not valid JSON"),
    (nest, "nested too deeply"),
    (repeat_a_constant, "'w' is repeated"),
    (limits({"z": []}), "'z', which is not an input"),
    (limits({"x": [[1, 2]]}), "no shape of 'x'"),
    (limits({"x": [[1, 2], [1, 19]]}), "no shape of 'x'"),
    (limits({"x": [[3, 2], [20, 20]]}), "a range is [3, 2]"),
    (limits(profiles=[{"x": [1, -20]}]), "not a list of sizes"),
    (limits(profiles=[{"x": [1, 20]}, {"flag": []}]), "different inputs"),
    (lambda parts: parts.outline.pop("nodes"), "'nodes'"),
    (lambda parts: parts.outline["nodes"][0].update(inputs=[1]), "not a list of strings"),
    (put(graph, nodes={}), "nodes is {}"),
    (put(first(graph, "inputs"), shape=[-1, 20]), "a dimension of 'x'"),
    (put(first(graph, "inputs"), type="optional(" * 5000), "the type of 'x'"),
    (put(first(graph, "inputs"), type="seq(tensor(float))"), "no tensor of numbers"),
    (put(first(graph, "inputs"), name="flag"), "'flag' is defined twice"),
    (put(first(graph, "inputs"), name=""), "has no name"),
    (put(first(graph, "outputs"), name="nowhere"), "nothing gives a value to 'nowhere'"),
    (put(first(graph, "outputs"), name="w"), "is a packed weight"),
    (lambda parts: parts.graph["inputs"][-1].update(type="tensor(float)"), "reserved for the uint64"),
    (put(constant("bias"), offset=-64), "the offset is -64"),
    (put(constant("bias"), offset=4), "the offset is 4"),
    (put(constant("bias"), offset=2**70), "passes the end"),
    (lambda parts: constant("bias")(parts).update(offset=constant("w")(parts)["offset"]), "of data.bin"),
    (put(constant("bias"), shape=[2]), "leave a gap"),
    (put(constant("bias"), shape=[2**40]), "passes the end"),
    (put(constant("bias"), shape=[2**32, 2**32, 0]), "one that a tensor can have"),
    (put(constant("bias"), shape=[1] * 64 + [20]), "one that a tensor can have"),
    (put(constant("bias"), shape=[-1]), "not a list of sizes"),
    (put(constant("bias"), shape=[20.0]), "not a list of sizes"),
    (put(constant("bias"), dtype="object"), "not an element type"),
    (put(constant("w"), shape=[21, 20]), "of data.bin"),
    (put(constant("w"), layout="panels32"), "cannot have the layout"),
    (put(constant("w"), layout="panels16_quads"), "cannot have the layout"),
    (put(constant("w"), axes=[0, 0]), "cannot have the layout"),
    (put(constant("w"), groups=0), "cannot have the layout"),
    (put(constant("w"), axes=[0, 1]), "packed as"),
    (put(constant("w"), groups=2), "packed as"),
    (put(constant("w"), dtype="int8", layout="panels16_quads", shape=[80, 20]), "of type int8"),
    (lambda parts: setattr(parts, "data", parts.data[:-64]), "passes the end"),
    (lambda parts: setattr(parts, "data", parts.data + bytes(64)), "leave a gap"),
    (lambda parts: parts.graph["nodes"].reverse(), "out of order"),
    (put(node("Transpose"), inputs=["t"]), "in a cycle"),
    (put(node("Transpose"), inputs=["nowhere"]), "nothing gives a value to 'nowhere'"),
    (put(node("Transpose"), inputs=[0]), "not a list of strings"),
    (put(node("Transpose"), inputs=[]), "lacks the input 'data'"),
    (put(node("Transpose"), inputs=[""]), "lacks the input 'data'"),
    (put(node("Transpose"), inputs=["x", "x"]), "cannot take the inputs"),
    (put(node("Transpose"), inputs=["w"]), "as a packed weight"),
    (put(node("Transpose"), outputs=["t", "more"]), "cannot have 2 outputs"),
    (put(node("Transpose"), outputs=["x"]), "'x' is defined twice"),
    (put(node("Transpose"), outputs=[], sources=[]), "the outputs []"),
    (put(node("Transpose"), domain="atc_det"), "does not belong"),
    (put(node("Transpose"), op_type="Softmax"), "does not belong"),
    (put(node("Transpose"), op_type="\x1b[2J"), "has the operator"),
    (put(node("Transpose"), delegate={}), "'model'"),
    (put(attributes("Transpose"), perm=1), "cannot have perm=1"),
    (put(attributes("Transpose"), perm=["1", "0"]), "cannot have perm"),
    (put(attributes("Transpose"), perm=[2**63, 0]), "an attribute is"),
    (put(attributes("Transpose"), perm=[[1], [0]]), "an attribute is"),
    (put(attributes("Transpose"), perm=None), "an attribute is None"),
    (put(attributes("Transpose"), data=1), "cannot have data=1"),
    (put(attributes("Transpose"), plan=1), "unknown attribute 'plan'"),
    (put(attributes(PRODUCT), summation=1), "unknown attribute 'summation'"),
    (put(attributes(PRODUCT), chain_length=128), "chain_length=128"),
    (put(attributes(PRODUCT), epilogue=1), "epilogue=1"),
    (lambda parts: attributes(PRODUCT)(parts).pop("chain_length"), "lacks the attribute 'chain_length'"),
    (lambda parts: parts.node(PRODUCT)["inputs"].pop(), "lacks the input 'b'"),
    (put(node(PRODUCT), inputs=["x", "w", "w"]), "as a packed weight"),
    (put(node(PRODUCT), inputs=["x", "w", ""]), "do not fit its epilogue"),
    (lambda parts: EPILOGUE(parts).update(nodes=[], outputs=[]), "fused epilogue"),
    (lambda parts: EPILOGUE(parts).update(outputs=EPILOGUE(parts)["inputs"][:1]), "not that of its last node"),
    (put(first(EPILOGUE, "nodes"), inputs=["x", "x"]), "not made of its own inputs"),
    (put(first(EPILOGUE, "nodes"), op_type="Gather"), "cannot be fused so"),
    (lambda parts: parts.node(ATTENTION)["inputs"].pop(), "do not fit its body"),
    (lambda parts: body(ATTENTION, "body")(parts)["nodes"][2]["inputs"].reverse(), "cannot be fused so"),
    (put(attributes(NOISE), scale={"float": "wide"}), "in hexadecimal"),
    (put(attributes(NOISE), scale=1), "cannot have scale=1"),
    (put(attributes(NOISE), dtype=8), "cannot have dtype=8"),
    (put(attributes(NOISE), place=-1), "cannot have place=-1"),
    (put(node(NOISE), inputs=["x", "x", "x"]), "random numbers follow from"),
    (put(node("If"), inputs=["w"]), "as a packed weight"),
    (put(BRANCH, outputs=[]), "do not fit its then_branch"),
    (put(first(BRANCH, "outputs"), name="y"), "in a cycle"),
    (put(first(BRANCH, "outputs"), name="w"), "is a packed weight"),
    (put(first(BRANCH, "nodes"), op_type="DetElementwise"), "does not belong at level 2"),
]


def test_the_parts_of_a_whole_artifact_make_one_that_runs(paths, tmp_path):
    for path in paths:
        whole, rebuilt = (atc_det.InferenceSession(each) for each in (path, Parts.of(path).save(tmp_path / path.name)))
        assert_same_bytes(rebuilt.run(["y"], FEEDS), whole.run(["y"], FEEDS))


@pytest.mark.parametrize(("change", "words"), CHANGES, ids=[words for _, words in CHANGES])
def test_a_change_is_refused(change, words, paths, tmp_path):
    change(parts := Parts.of(paths[2]))
    assert_refused(parts.save(tmp_path / "x.om"), words)


def delegate(parts):
    return parts.node("Model")["delegate"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (put(manifest, level=2), "cannot leave the Model node"),
        (put(manifest, level=1), "cannot leave the Model node"),
        (put(graph, nodes=[]), "leave a gap"),
        (put(node("Model"), inputs=["x"]), "are not the graph's"),
        (put(first(graph, "outputs"), name="z"), "are not the graph's"),
        (put(delegate, weights=["nowhere"]), "'nowhere'"),
        (put(delegate, is_random=1), "is_random is 1"),
        (lambda parts: delegate(parts)["model"].update(dtype="int8"), "not a list of bytes"),
    ],
)
def test_a_change_to_level_0_is_refused(change, words, paths, tmp_path):
    change(parts := Parts.of(paths[0]))
    assert_refused(parts.save(tmp_path / "x.om"), words)


def test_an_unknown_operator_asks_for_a_newer_release(paths, tmp_path):
    (parts := Parts.of(paths[2])).node("Transpose")["op_type"] = "Teleport"
    assert_refused(parts.save(tmp_path / "x.om"), "no operator 'Teleport'", "E22002")


def test_a_newer_format_is_named_whatever_else_it_holds(paths, tmp_path):
    path = Parts({"format": 2}, b"?", b"", None).save(tmp_path / "x.om")
    assert_refused(path, "format version 2", "E22002")


@pytest.mark.parametrize(
    ("names", "compression", "words"),
    [
        (["manifest.json", "graph.json", "data.bin"], zipfile.ZIP_DEFLATED, "compressed"),
        (["manifest.json", "graph.json", "data.bin"], zipfile.ZIP_STORED, "not aligned"),
        (["manifest.json", "graph.json"], zipfile.ZIP_STORED, "0 members named data.bin"),
        (["manifest.json", "manifest.json"], zipfile.ZIP_STORED, "2 members named manifest.json"),
    ],
)
@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_another_zip_archive_is_refused(names, compression, words, tmp_path):
    path, whole = tmp_path / "x.om", artifact.Manifest(0, {"seed": None}, "0" * 64, {}, "a test")
    artifact.write(artifact.Artifact(whole, Graph((), (), ())), path)
    with zipfile.ZipFile(path) as source:
        members, comment = [(name, source.read(name)) for name in names], source.comment
    with zipfile.ZipFile(path, "w", compression) as target:
        for name, contents in members:
            target.writestr(name, contents)
        target.comment = comment
    path.write_bytes(resealed(path.read_bytes()))
    assert_refused(path, words)


@pytest.mark.parametrize(
    ("field", "values", "words"),
    [
        (0, [0], "directory cannot be read"),
        (8, [1], "encrypted"),
        (20, [5000, 5000], "overlap"),
        (20, [2**31, 2**31], "not where the directory says"),
        (42, [0], "not where the directory says"),
        (42, [2**31], "not where the directory says"),
    ],
)
def test_a_wrong_zip_directory_is_refused(field, values, words, paths, tmp_path):
    contents = bytearray(paths[2].read_bytes())
    entry = contents.rindex(b"PK\1\2", 0, contents.rindex(b"graph.json"))
    struct.pack_into(f"<{len(values)}I", contents, entry + field, *values)
    (path := tmp_path / "x.om").write_bytes(resealed(contents))
    assert_refused(path, words)


def test_commands_report_the_code(paths, tmp_path, atc):
    (parts := Parts.of(paths[2])).graph["nodes"].reverse()
    parts.save(tmp_path / "x.om")
    for words in ["inspect", "x.om"], ["run", "x.om", "--input", "feeds.npz", "--output", "out"]:
        result = atc(*words)
        assert result.status == 255 and "E22001" in result.err
