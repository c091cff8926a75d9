"""Every option, with its type, its group and its line of help."""

import warnings
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

from atc_det.options import lists, shapes
from atc_det.options.fields import Group, Lower, Number, Upper, UserPath, no_effect, option, refused
from atc_det.passes.options.request import Ranges
from atc_det.runtime.ir.numerics import DEFAULT_NUMERICS

ONNX = 5

# The manifest stores each of these in a canonical form that the option can parse again.
Shapes = Annotated[Ranges, PlainValidator(shapes.parse_shapes), PlainSerializer(shapes.format_shapes)]
_Groups = Annotated[shapes.Groups, PlainValidator(shapes.parse_groups)]
Groups = Annotated[_Groups, PlainSerializer(partial(shapes.format_groups, separator=";"), str)]
Sizes = Annotated[_Groups, PlainSerializer(partial(shapes.format_groups, separator=","), str)]
Names = Annotated[tuple[str, ...], PlainValidator(lists.parse_names), PlainSerializer(lists.format_names)]
Types = Annotated[dict[str, str], PlainValidator(lists.parse_output_types), PlainSerializer(lists.format_output_types)]

# ATC's --json has the name of a method that pydantic has deprecated.
warnings.filterwarnings("ignore", 'Field name "json" in "Declaration"')


class Declaration(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: UserPath = option(Group.FILES, "FILE", "The ONNX file to compile.", ...)
    output: UserPath | None = option(
        Group.FILES,
        "PATH",
        "Where to write. Gets .om unless it has it; folders are created. Default: the model's stem, in the current "
        "folder or, after a final /, in that one.",
    )
    framework: Annotated[int, Number] = option(
        Group.FILES, "5", "5, for ONNX, which is the default. Other frameworks are refused.", ONNX, recorded=True
    )
    soc_version: Annotated[str, PlainValidator(lambda value: str(value).strip())] | None = option(
        Group.FILES, "NAME", "Any name. The artifact runs on CPUs whatever it is.", recorded=True
    )

    deterministic: Annotated[Literal[0, 1], Number] = option(
        Group.DETERMINISM, "N", "1 turns deterministic computing on. Default: 0.", 0, recorded=True
    )
    deterministic_level: Annotated[Literal[0, 1, 2] | None, Number] = option(
        Group.DETERMINISM,
        "N",
        "With --deterministic=1: 1 for equal bytes on every run and thread count; 2 for equal bytes in any row, batch "
        "and processor too.",
        recorded=True,
    )
    numerics: Annotated[Literal[1, 2], Number] = option(
        Group.DETERMINISM,
        "N",
        "The version of the arithmetic. 2 differs only in DFT and STFT, which become fast and take any length. "
        "Default: 1.",
        DEFAULT_NUMERICS.version,
        recorded=True,
    )
    seed: Annotated[int, Field(ge=0, lt=2**64)] | None = option(
        Group.DETERMINISM, "N", "The seed of random operators, for runs that name none.", recorded=True
    )

    input_shape: Shapes | None = option(
        Group.SHAPES,
        "SHAPES",
        'As in "a:1,3,224,224;b:1". -1 is dynamic, 1~8 a range, and "a:" a scalar. Runs with other shapes are refused.',
        recorded=True,
    )
    input_shape_range: Shapes | None = option(
        Group.SHAPES, "SHAPES", 'The older spelling of ranges, as in "a:[1~8,3,-1]".', recorded=True
    )
    dynamic_batch_size: Sizes | None = option(
        Group.SHAPES, "SIZES", 'The sizes allowed for the one -1 of each input, as in "1,2,4".', recorded=True
    )
    dynamic_image_size: Groups | None = option(
        Group.SHAPES,
        "GROUPS",
        'The heights and widths allowed for the two -1s of each input, as in "416,416;832,832".',
        recorded=True,
    )
    dynamic_dims: Groups | None = option(
        Group.SHAPES,
        "GROUPS",
        'One group for each profile, with a size for every -1 in --input_shape, as in "1,64;4,128".',
        recorded=True,
    )
    input_format: Annotated[Literal["NCHW", "NCDHW", "ND", "NHWC"] | None, Upper] = option(
        Group.SHAPES, "FORMAT", "The layout that the model's inputs have. It moves no data.", recorded=True
    )

    out_nodes: Names | None = option(
        Group.GRAPH,
        "NAMES",
        'The outputs, as in "node:0;other:1", or tensors\' names. What they do not need is cut off.',
        recorded=True,
    )
    output_type: Types | None = option(
        Group.GRAPH,
        "TYPES",
        'FP32, FP16, UINT8 or INT8 for every output, or for some, as in "node:0:FP16;other:0:UINT8".',
        recorded=True,
    )
    input_fp16_nodes: Names | None = option(
        Group.GRAPH, "NAMES", 'The inputs that take float16, as in "a;b".', recorded=True
    )
    insert_op_conf: UserPath | None = option(
        Group.GRAPH,
        "FILE",
        "Static image preprocessing, in aipp_op blocks. The input becomes uint8 NHWC.",
        recorded=True,
    )
    fusion_switch_file: UserPath | None = option(
        Group.GRAPH, "FILE", "Switches passes off, in JSON or in Name:off lines.", recorded=True
    )

    mode: Annotated[Literal[0, 1, 3], Number] = option(
        Group.REPORTS, "N", "0 compiles, and is the default. 1 describes --om in --json. 3 only checks the model.", 0
    )
    om: UserPath | None = option(Group.REPORTS, "FILE", "For --mode=1: an artifact, or an ONNX file.")
    json: UserPath | None = option(Group.REPORTS, "FILE", "For --mode=1: where to write.")  # type: ignore[assignment]
    check_report: UserPath | None = option(
        Group.REPORTS, "FILE", "Where to write each node's result. Default for --mode=3: check_result.json."
    )
    display_model_info: Annotated[Literal[0, 1], Number] = option(
        Group.REPORTS, "N", "1 prints a summary of the artifact.", 0
    )
    log: Annotated[Literal["debug", "info", "warning", "error", "null"], Lower] = option(
        Group.REPORTS, "LEVEL", "What to log, on standard error. Only null hides notices. Default: warning.", "warning"
    )
    dump_graph: UserPath | None = option(Group.REPORTS, "DIR", "A folder that gets the ONNX graph after each pass.")

    precision_mode: Any = no_effect()
    precision_mode_v2: Any = no_effect()
    op_precision_mode: Any = no_effect()
    op_select_implmode: Any = no_effect()
    optypelist_for_implmode: Any = no_effect()
    modify_mixlist: Any = no_effect()
    keep_dtype: Any = no_effect()
    customize_dtypes: Any = no_effect()
    enable_small_channel: Any = no_effect()
    buffer_optimize: Any = no_effect()
    auto_tune_mode: Any = no_effect()
    core_type: Any = no_effect()
    aicore_num: Any = no_effect()
    disable_reuse_memory: Any = no_effect()
    enable_single_stream: Any = no_effect()
    enable_compress_weight: Any = no_effect()
    compress_weight_conf: Any = no_effect()
    enable_scope_fusion_passes: Any = no_effect()
    op_debug_level: Any = no_effect()
    op_debug_config: Any = no_effect()
    debug_dir: Any = no_effect()
    op_compiler_cache_dir: Any = no_effect()
    op_compiler_cache_mode: Any = no_effect()
    mdl_bank_path: Any = no_effect()
    op_bank_path: Any = no_effect()
    save_original_model: Any = no_effect()
    device_id: Any = no_effect()
    host_env_os: Any = no_effect()
    host_env_cpu: Any = no_effect()
    external_weight: Any = no_effect()
    status_check: Any = no_effect()
    allow_hf32: Any = no_effect()
    sparsity: Any = no_effect()
    compression_optimize_conf: Any = no_effect()
    quant_dumpable: Any = no_effect()
    ac_parallel_enable: Any = no_effect()
    tiling_schedule_optimize: Any = no_effect()
    shape_generalized_build_mode: Any = no_effect()
    virtual_type: Any = no_effect()
    atomic_clean_policy: Any = no_effect()

    weight: Any = refused("It names a Caffe model's weights, and an ONNX model holds its own.")
    singleop: Any = refused("It builds single operators for Ascend hardware. Put the operator in an ONNX model.")
    op_name_map: Any = refused("It maps custom operators to Ascend kernels. Export standard operators.")
    is_input_adjust_hw_layout: Any = refused("It asks for Ascend's NC1HWC0 layout. Only false is accepted.")
    is_output_adjust_hw_layout: Any = refused("It asks for Ascend's NC1HWC0 layout. Only false is accepted.")


PATH_OPTIONS = frozenset(
    name for name, field in Declaration.model_fields.items() if field.annotation in (Path, UserPath | None)
)
