"""A sparse tensor means its dense form, wherever a model holds it."""

import hashlib

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import atc_det
from atc_det import AtcError
from atc_det.runtime import artifact
from tests.support import assert_same_bytes, compile_model, open_session, parse

LEVELS = pytest.mark.parametrize("level", [0, 1, 2])
DENSE, X = np.float32([[0, 3, 0], [5, 0, 7]]), np.float32([[10, 20, 30], [40, 50, 60]])
VALUES = np.float32([3, 5, 7])
ADD = "g (float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }"


def sparse(values=VALUES, indices=(1, 3, 5), shape=DENSE.shape):
    places = np.asarray(indices, None if len(indices) else np.int64)
    return helper.make_sparse_tensor(numpy_helper.from_array(values, "w"), numpy_helper.from_array(places), shape)


def with_initializer(tensor, text=ADD):
    model = parse(text, opset=21)
    model.graph.sparse_initializer.append(tensor)
    return model


def constant():
    return helper.make_node("Constant", [], ["w"], sparse_value=sparse())


def listed_as_an_input():
    model = with_initializer(sparse())
    model.graph.input.append(helper.make_sparse_tensor_value_info("w", onnx.TensorProto.FLOAT, DENSE.shape))
    return model


def in_a_constant():
    model = parse(ADD)
    model.graph.node.insert(0, constant())
    return model


def in_subgraphs():
    branch = "b () => (float[2, 3] z) { z = Add(x, w) }"
    choice = f"c = Constant<value = bool {{1}}>()  y = If(c) <then_branch = {branch}, else_branch = {branch}>"
    model = parse(f"g (float[2, 3] x) => (float[2, 3] y) {{ {choice} }}")
    taken, other = (attribute.g for attribute in model.graph.node[1].attribute)
    taken.sparse_initializer.append(sparse())
    other.node.insert(0, constant())
    return model


def in_a_function(given_by=None):
    function = '<domain: "local", opset_import: ["": 20]> F (x) => (y) { y = Add(x, w) }'
    model = parse(f"g (float[2, 3] x) => (float[2, 3] y) {{ y = local.F(x) }} {function}", domains=', "local": 1')
    (function,), node = model.functions, constant()
    if given_by:
        node.attribute[0].ClearField("sparse_tensor")
        node.attribute[0].ref_attr_name = "table"
    if given_by == "call":
        function.attribute.append("table")
        model.graph.node[0].attribute.append(helper.make_attribute("table", sparse()))
    if given_by == "default":
        function.attribute_proto.append(helper.make_attribute("table", sparse()))
    function.node.insert(0, node)
    return model


PLACES = {
    "flat indices": lambda: with_initializer(sparse()),
    "coordinates": lambda: with_initializer(sparse(indices=[[0, 1], [1, 0], [1, 2]])),
    "unsorted int8 indices": lambda: with_initializer(sparse(np.float32([7, 3, 5]), np.int8([5, 1, 3]))),
    "an input": listed_as_an_input,
    "a Constant": in_a_constant,
    "subgraphs": in_subgraphs,
    "a function": in_a_function,
    "a call's attribute": lambda: in_a_function("call"),
    "a function's default": lambda: in_a_function("default"),
}


@LEVELS
@pytest.mark.parametrize("place", PLACES)
def test_wherever_it_is_held(place, level):
    assert_same_bytes(open_session(PLACES[place](), level).run(None, {"x": X}), [X + DENSE])


@LEVELS
@pytest.mark.parametrize("dtype", ["f8", "i1", "?", ml_dtypes.bfloat16])
def test_element_types(dtype, level):
    text = "g (float[2, 3] x) => (float[2, 3] y) { f = Cast<to = 1>(w)  y = Add(x, f) }"
    model = with_initializer(sparse(VALUES.astype(dtype)), text)
    assert_same_bytes(open_session(model, level).run(None, {"x": X}), [X + DENSE.astype(dtype).astype(np.float32)])


@LEVELS
def test_absent_strings_are_empty(level):
    tensor = sparse(np.array(["é"], object), [1], [2])
    model = with_initializer(tensor, "g (string[2] x) => (string[2] y) { y = StringConcat(x, w) }")
    assert open_session(model, level).run(None, {"x": np.array(["a", "b"])})[0].tolist() == ["a", "bé"]


@pytest.mark.parametrize("has_indices", [True, False])
def test_no_values(has_indices):
    tensor = sparse(np.float32([]), [])
    if not has_indices:
        tensor.ClearField("indices")
    assert_same_bytes(open_session(with_initializer(tensor)).run(None, {"x": X}), [X])


def test_a_product_has_the_bytes_that_the_dense_weight_gives():
    random = np.random.default_rng(0)
    weight = np.where(random.random((600, 40)) < 0.3, random.standard_normal((600, 40), np.float32), 0)
    text = "g (float[N, 600] x) => (float[N, 40] y) { y = MatMul(x, w) }"
    feeds = {"x": random.standard_normal((3, 600), np.float32)}
    model = with_initializer(sparse(weight[weight != 0], np.flatnonzero(weight), weight.shape), text)
    expected = open_session(parse(text, weights={"w": weight})).run(None, feeds)
    assert_same_bytes(open_session(model).run(None, feeds), expected)


def test_values_in_external_data_are_read_and_digested(tmp_path):
    tensor = sparse()
    (tmp_path / "w.bin").write_bytes(data := tensor.values.raw_data)
    onnx.external_data_helper.set_external_data(tensor.values, "w.bin")
    tensor.values.ClearField("raw_data")
    path = compile_model(model := with_initializer(tensor), tmp_path)
    assert_same_bytes(atc_det.InferenceSession(path).run(None, {"x": X}), [X + DENSE])
    assert artifact.read(path).manifest.source_sha256 == hashlib.sha256(model.SerializeToString() + data).hexdigest()


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (sparse(indices=[1, 3, 6]), "E21002.*'w' has an index outside its shape"),
        (sparse(indices=[-1, 3, 5]), "E21002.*'w' has an index outside its shape"),
        (sparse(indices=[[0, 1], [0, 3], [1, 2]]), "E21002.*'w' has an index outside its shape"),
        (sparse(indices=[1, 3, 3]), "E21002.*'w' gives one element two values"),
        (sparse(indices=[1, 3]), "E21002.*'w' does not have one integer index for each value"),
        (sparse(indices=[1.0, 3.0, 5.0]), "E21002.*'w' does not have one integer index for each value"),
        (sparse(shape=[-2, -3]), "E21002.*'w' has a negative size"),
        (sparse(shape=[2**14, 2**14 + 1]), "E20008.*1,073,741,824 bytes in its sparse tensors"),
        (sparse(shape=[2**62, 2**62]), "E20008"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_one_is_refused(tensor, message):
    with pytest.raises(AtcError, match=message):
        open_session(with_initializer(tensor))


def test_the_limit_is_on_all_of_them_together():
    model = with_initializer(sparse(shape=[2**14, 2**14]))
    model.graph.node.append(helper.make_node("Constant", [], ["other"], sparse_value=sparse()))
    with pytest.raises(AtcError, match="E20008"):
        open_session(model)


def test_one_that_has_the_name_of_a_dense_initializer_is_refused():
    model = with_initializer(sparse())
    model.graph.initializer.append(numpy_helper.from_array(X, "w"))
    with pytest.raises(AtcError, match=r"E21002.*two initializers have the name 'w'"):
        open_session(model)
