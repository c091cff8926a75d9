"""Manifests as people write and save them."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from atc_det import workers
from atc_det.batch.planning import Plan
from tests.atc_det.batch.batches import artifacts, batch, recorded, report, statuses, write, write_models
from tests.support.command_line import LEVEL_2, assert_refused

# Each says: level 2; models/a.onnx to a.om; models/b.onnx to b.om, with seed 7.
SHAPES = {
    "tables.toml": """
        [defaults]  # for all
        deterministic = 1
        deterministic_level = 2
        [[models]]
        model = "models/a.onnx"
        [[models]]
        model = "models/b.onnx"
        seed = 7""",
    "singular.TOML": r"""
        "--Deterministic" = true
        deterministic-level = "2"
        [[Model]]
        path = 'models\a.onnx'
        [[Model]]
        Path = '.\MODELS\b.onnx'
        options = { SEED = 7 }""",
    "named.toml": """
        options = { deterministic = 1, deterministic_level = 2 }
        [models]
        a = "models/a.onnx"
        b = { file = "models/b.onnx", seed = 7 }""",
    "sections.toml": """
        [default]
        deterministic = 1
        deterministic_level = 2
        [a]
        model = "models/a.onnx"
        ["models/b.onnx"]
        seed = 7""",
    "fallen.toml": """
        name = "A zoo"
        [defaults]
        options = { deterministic = 1, deterministic_level = 2 }
        jobs = 2
        models = [{ model_path = "models/a.onnx" }, { src = "models/b.onnx", dst = "b", seed = 7 }]""",
    "mixed.yaml": """
        ---
        defaults: {deterministic: on, deterministic_level: 2}
        models:
          - models/a.onnx  # a string
          - {model: models\\b.onnx, seed: 7, description: the other}
        ---""",
    "anchors.yml": """
        x-strict: &strict {deterministic: yes, deterministic_level: 2, seed: 1}
        jobs:
          - {<<: *strict, model: models/a.onnx, seed: ~}
          - models/b.onnx: {<<: *strict, seed: 7}""",
    "paths.yaml": """
        deterministic: 1
        deterministic_level: 2
        models:
          models/a.onnx:
          models/b*.onnx: {seed: 7}""",
    "list.json": r"""
        [ // no defaults
          {"model": "models\a.onnx", "deterministic": true, "deterministic_level": 2},
          {"model": "models\\b.onnx", "deterministic": 1, "deterministic_level": 2, "seed": 7,},
        ]""",
}


def planned(name, text, **command_line):
    write(name, text)
    return Plan([name], Path("out"), command_line).jobs


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", SHAPES)
def test_every_manifest_layout_means_the_same(atc, name, encoding):
    write_models("r/models/a.onnx", "r/models/b.onnx")
    text = SHAPES[name].replace("\n        ", "\n" if encoding == "utf-8" else "\r\n")
    assert [
        (job.error, job.model, job.output, job.options.level, job.options.seed)
        for job in planned(f"r/{name}", text.encode(encoding))
    ] == [
        (None, Path(f"r/models/{stem}.onnx").absolute(), Path(f"out/{stem}.om").absolute(), 2, seed)
        for stem, seed in [("a", None), ("b", 7)]
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('model = "x.onnx"', ["x.om"]),
        ('[model]\npath = "x.onnx"', ["x.om"]),
        ('[model]\npath = "x.onnx"\noutput = 1.10\noptions = { seed = 1 }', ["1.10.om"]),
        ('[models]\ninput = "x.onnx"\nother = "x.onnx"', ["input.om", "other.om"]),
        ('["./x.onnx"]\n[x-ray]\nmodel = "x.onnx"', ["x.om", "x-ray.om"]),
    ],
)
def test_names_that_look_like_keys(atc, text, expected):
    assert [job.output.name for job in planned("m.toml", text)] == expected


@pytest.mark.parametrize(
    ("line", "option", "expected"),
    [
        ("log: null", "log", "null"),
        ("out_nodes: 1:3", "out_nodes", ("1:3",)),
        ("out_nodes: [495, off, 010, 1e3]", "out_nodes", ("495", "off", "010", "1e3")),
        ("out_nodes: 495", "out_nodes", ("495",)),
        ("soc_version: 3.10", "soc_version", "3.10"),
        ("seed: 7.0", "seed", 7),
        ("deterministic: off", "deterministic", 0),
        ("input_shape: 0:1", "input_shape", {"0": ((1, 1),)}),
        ("input_shape: {input: [-1, 2~4]}", "input_shape", {"input": ((0, None), (2, 4))}),
        ("input_shape: x:-1,-1\n  dynamic_dims: [1, 64]", "dynamic_dims", ((1, 64),)),
    ],
)
def test_yaml_guesses_no_types(atc, line, option, expected):
    (job,) = planned("m.yaml", f"- model: x.onnx\n  {line}")
    assert getattr(job.options, option) == expected


def test_outputs_and_paths_start_from_the_manifest(atc):
    write_models("r/a.onnx", "r/zoo/p/b.onnx")
    write("r/conf/Off.cfg", "ALL:off")
    models = [
        {"model": "a.onnx", "output": "one\\first", "fusion_switch_file": "conf\\off.cfg"},
        {"model": "a.onnx", "output": "two/"},
        {"model": "a.onnx", "name": 2024},
        {"model": "a.onnx", "output_dir": "zero"},
        {"model": "zoo", "output": "all"},
    ]
    write("r/m.json", json.dumps({"output": "built", "deterministic": 1, "models": models}))
    assert atc("batch", "r/m.json", "--jobs=0").status == batch(atc, "r/*.json").status == 0
    assert artifacts("r/built") == artifacts() == ["2024.om", "all/p/b.om", "one/first.om", "two/a.om", "zero/a.om"]
    assert recorded("out/one/first.om")["fusion_switch_file"] and not recorded("out/two/a.om")["fusion_switch_file"]


def test_with_no_output_folder_an_output_is_any_path_from_the_manifest(atc):
    write_models("r/a.onnx")
    write("r/m.yaml", "- {model: a.onnx, output: ../om/a}")
    assert atc("batch", "r/m.yaml", "-j0").status == 0 and artifacts(".") == ["om/a.om"]


@pytest.mark.parametrize(("words", "expected"), [([], 1), (["-j2"], 2), (["-j", "0"], 0)])
def test_a_manifest_gives_the_default_number_of_workers(atc, monkeypatch, words, expected):
    write_models("a.onnx", "b.onnx")
    write("m.yaml", "jobs: 1\nmodels: [a.onnx, b.onnx]")
    asked = []
    monkeypatch.setattr(workers, "open_workers", lambda count, _: asked.append(count) or closing(workers.Workers()))
    assert atc("batch", "m.yaml", *words).status == 0 and asked == [expected]


def test_an_inherited_range_does_not_override_a_models_own_shape(atc):
    (job,) = planned("m.yaml", "input_shape_range: x:[1~8,3]\nmodels: [{model: x.onnx, input_shape: 'x:2,3'}]")
    assert job.options.request.input_shapes == {"x": ((2, 2), (3, 3))}


def test_a_model_wins_over_the_command_line_which_wins_over_defaults(atc):
    write_models("a.onnx")
    write(
        "m.yaml",
        """
        defaults: {seed: 1, input_shape: "x:-1,3", dynamic_batch_size: [1, 2], deterministic: 0}
        models:
          plain: a.onnx
          own: {model: a.onnx, seed: 3, deterministic: 0, dynamic_dims: "4;8"}
          reset: {model: a.onnx, seed: null, dynamic_batch_size: "", deterministic_level: 1}""",
    )
    status, _, err = batch(atc, "m.yaml", "--seed=2", *LEVEL_2)
    assert status == 0 and "own deterministic_level takes the place of --deterministic_level=2" in err
    names = "seed", "deterministic_level", "dynamic_batch_size", "dynamic_dims"
    assert [[recorded(f"out/{stem}.om")[name] for name in names] for stem in ("plain", "own", "reset")] == [
        [2, 2, "1,2", None],
        [3, 0, None, "4;8"],
        [None, 1, None, None],
    ]
    assert [len(job["notices"]) for job in report()["jobs"]] == [0, 3, 2]


@pytest.mark.parametrize(
    ("entry", "code", "phrase"),
    [
        ("{model: a.onnx, input_shap: x}", "E10001", "entry 1 of 'm.yaml': There is no option 'input_shap'. Did you"),
        ("{modle: a.onnx}", "E10001", "Did you mean mode"),
        ("{model: a.onnx, seed: many}", "E10001", "--seed"),
        ("{model: a.onnx, input_shape: 'z:1'}", "E10016", "'z'"),
        ("{model: a.onnx, check_report: r.json}", "E10001", "only compiles"),
        ("{model: a.onnx, insert_op_conf: none.cfg}", "E20001", "none.cfg"),
        ("{model: a.onnx, seed: 1, --Seed: 2}", "E20005", "twice"),
        ("{model: a.onnx, path: b.onnx}", "E20005", "mean the same"),
        ("{model: a.onnx, output: ../a}", "E20005", "leaves the output folder"),
        (r"{model: a.onnx, output: 'C:\om\a'}", "E20005", "Windows drive"),
        (r'"models\bert.onnx"', "E20005", "control character"),
        (r'"\ud800.onnx"', "E20005", "cannot be spelled"),
        ("{seed: 1}", "E20005", "No file is named"),
        ("[a.onnx]", "E20005", "Give it a path"),
        ("none.onnx", "E20001", "none.onnx"),
        ("none/*.onnx", "E20001", "no .onnx file"),
    ],
)
def test_a_bad_entry_fails_alone(atc, entry, code, phrase):
    write_models("a.onnx", "b.onnx")
    write("m.yaml", f"- {entry}\n- b.onnx")
    status, _, err = batch(atc, "m.yaml")
    assert (status, statuses(), artifacts(".")) == (1, [code, "compiled"], ["out/b.om"])
    assert phrase in err


@pytest.mark.parametrize(
    ("name", "text", "code", "phrase"),
    [
        ("m.toml", "# nothing", "E20005", "lists no models"),
        ("m.yaml", "just words", "E20005", "lists no models"),
        ("m.toml", 'models = ["x.onnx"]\nseed = ', "E20005", "not valid TOML"),
        ("m.toml", r'models = ["zoo\x.onnx"]', "E20005", "single quotes"),
        ("m.yaml", "models: [x.onnx]\nseed: 1\nseed: 2", "E20005", "'seed' is repeated (at line 3"),
        ("m.yaml", "models:\n\t- x.onnx", "E20005", "not tabs"),
        ("m.toml", 'models =\xa0["x.onnx"]', "E20005", "no-break spaces"),
        ("m.yaml", "- x.onnx\n---\n- y.onnx", "E20005", "one document"),
        ("m.yaml", "- !!python/name:os.getcwd", "E20005", "not valid YAML"),
        ("m.yaml", "- !!bool x", "E20005", "!!tag"),
        ("m.yaml", "- !!timestamp x", "E20005", "!!tag"),
        ("m.yaml", "modells: [x.onnx]", "E10001", "Did you mean models?"),
        ("m.yaml", "models: [x.onnx]\ndefaults: {Sead: 1}", "E10001", "Did you mean seed?"),
        ("m.yaml", "models: [x.onnx]\ndefaults: [seed]", "E20005", "table of options"),
        ("m.yaml", "models: [x.onnx]\ndefaults: {seed: -1}", "E10001", "--seed"),
        ("m.yaml", "models: [x.onnx]\nseed: 1\ndefaults: {seed: 2}", "E20005", "Keep one"),
        ("m.yaml", "models: [x.onnx]\nforce: true", "E20005", "--force on the command line"),
        ("m.yaml", "models: [x.onnx]\nlevel: 2", "E10001", "Did you mean deterministic_level?"),
        ("m.yaml", "[x.onnx, {model: y.onnx, output: X.om}]", "E10001", "would both write"),
        ("m.yaml", "[x.onnx, out/x.om]", "E10001", "which the batch reads"),
        ("out/batch-report.json", '["../x.onnx"]', "E10001", "which the batch reads"),
    ],
)
def test_a_bad_manifest_is_refused(atc, name, text, code, phrase):
    write(name, text)
    assert_refused(atc, ["batch", name, "--output=out"], code, phrase)
