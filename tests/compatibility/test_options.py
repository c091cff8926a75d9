"""Release 1's options: every abbreviation that it took still means the same option."""

import re
from functools import cache
from pathlib import Path

import pytest
import typer

import atc_det


def words(text):
    return tuple(text.split())


NO_EFFECT = words("""
    precision_mode precision_mode_v2 op_precision_mode op_select_implmode optypelist_for_implmode modify_mixlist
    keep_dtype customize_dtypes enable_small_channel buffer_optimize auto_tune_mode core_type aicore_num
    disable_reuse_memory enable_single_stream enable_compress_weight compress_weight_conf enable_scope_fusion_passes
    op_debug_level op_debug_config debug_dir op_compiler_cache_dir op_compiler_cache_mode mdl_bank_path op_bank_path
    save_original_model device_id host_env_os host_env_cpu external_weight status_check allow_hf32 sparsity
    compression_optimize_conf quant_dumpable ac_parallel_enable tiling_schedule_optimize shape_generalized_build_mode
    virtual_type atomic_clean_policy
""")
REFUSED = words("weight singleop op_name_map is_input_adjust_hw_layout is_output_adjust_hw_layout")
EFFECTIVE = words("""
    output framework soc_version deterministic deterministic_level seed input_shape input_shape_range
    dynamic_batch_size dynamic_image_size dynamic_dims input_format out_nodes output_type input_fp16_nodes
    insert_op_conf fusion_switch_file mode display_model_info log dump_graph
""")
# For each command, the options that take a value, and the flags.
OPTIONS = {
    "compile": (words("model om json check_report") + EFFECTIVE + NO_EFFECT + REFUSED, ()),
    "batch": (words("jobs j scheduler report") + EFFECTIVE + NO_EFFECT + REFUSED, words("force json")),
    "run": (
        words("input output outfmt input_shape batch_size batch_axis jobs scheduler threads receipt")
        + words("seed stream sample_ids"),
        (),
    ),
    "inspect": (words("onnx html"), words("json summary")),
    "verify": (words("input checks skip batch_axis seed threads receipt"), words("json")),
    "compare": (words("input html seed threads"), words("json nodes")),
    "bench": (words("input threads model seconds nodes"), ()),
    "warmup": (words("input"), ()),
}


def spellings(name, names):
    """The name, and each prefix that no other option of the command had."""
    prefixes = (name[:length] for length in range(1, len(name)))
    return [name, *(prefix for prefix in prefixes if sum(other.startswith(prefix) for other in names) == 1)]


@pytest.mark.parametrize("command", OPTIONS)
def test_every_abbreviation_keeps_its_meaning(atc, command, monkeypatch):
    """An option with no value, or a flag with one, is refused under its full name."""
    monkeypatch.setattr(typer.main, "get_group", cache(typer.main.get_group))  # There are thousands of calls.
    valued, flags = OPTIONS[command]
    wrong = {}
    for name in valued + flags:
        code, ending = ("E10001", "=1") if name in flags else ("E10004", "")
        for spelling in spellings(name, valued + flags):
            error = atc(command, f"--{spelling}{ending}").err
            if not (error.startswith(code) and set(re.findall(r"-(\w+)", error)) - {"help"} == {name}):
                wrong[spelling] = error
    assert wrong == {}


@pytest.mark.parametrize(
    "line",
    [
        "--model=m.onnx --deterministic=1 --deterministic_level=2",
        "compile --model m.onnx --deterministic 1 --deterministic_level 2",
        "-model=m.onnx -deterministic=1 --deterministic-level=2",
        "--model=m.onnx --deterministic=1 --deterministic_=1 --deterministic_l=2",
    ],
)
def test_spellings(atc, line):
    assert atc(*line.split(), "--output=again").status == 0
    assert Path("again.om").read_bytes() == Path("m.om").read_bytes()


def test_options_with_no_effect(atc):
    options = dict.fromkeys(NO_EFFECT, "any") | dict.fromkeys(REFUSED[-2:], "false")
    options |= {"deterministic": 1, "deterministic_level": 2}
    assert atc("--model=m.onnx", "--output=a", *(f"--{name}={value}" for name, value in options.items())).status == 0
    assert Path("a.om").read_bytes() == atc_det.compile("m.onnx", "b", **options).read_bytes()
    assert Path("a.om").read_bytes() == Path("m.om").read_bytes()


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "input_format": "NCHW NCDHW ND NHWC",
        "output_type": "FP32 FP16 UINT8 INT8",
        "log": "debug info warning error null",
        "display_model_info": "0 1",
        "framework": "5",
        "soc_version": "Ascend310P3",
    }.items(),
)
def test_the_values_of_an_option(atc, name, values):
    assert {atc("--model=image.onnx", f"--{name}={value}").status for value in values.split()} == {0}


@pytest.mark.parametrize("name", words("ALL fuse_pads fuse_norms fuse fuse_attention fold pack schedule"))
def test_fusion_switches(atc, name):
    Path("lines").write_text(f"{name}:off")
    Path("json").write_text(f'{{"Switch": {{"GraphFusion": {{"{name}": "off"}}}}}}')
    for file in "lines", "json":
        level = "--deterministic=1", "--deterministic_level=2"
        status, _, notices = atc("--model=m.onnx", *level, f"--fusion_switch_file={file}", f"--output={file}")
        assert (status, notices) == (0, "")
    assert Path("lines.om").read_bytes() == Path("json.om").read_bytes() != Path("m.om").read_bytes()
