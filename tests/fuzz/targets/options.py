"""Compile options, a word a line. What is accepted must be recorded in a form that reads back alike."""

import json
from pathlib import Path

from atc_det.commands.arguments import normalise
from atc_det.commands.main import program
from atc_det.options import PATH_OPTIONS, parse_options

_COMMANDS = program()
SEEDS = [
    "\n".join(words.split()).encode()
    for words in (
        "--deterministic=1 --deterministic_level 2 --seed=7 -framework=5 --soc_version=Ascend310 --log=info",
        "--input_shape=a:1,3,224,224;b:-1,1~8;c: --input_format=NCHW",
        "--input_shape_range=a:[1~8,3,-1];'b':[1]",
        "--input-shape=a:-1,3 --dynamic_batch_size=1,2,4",
        "--input_shape=a:1,3,-1,-1 --dynamic_image_size=416,416;832,832",
        '--input_shape="a:-1,-1" --dynamic_dims=1,64;4,128 --input_format=ND',
        "--out_nodes=node:0;other:1 --output_type=node:0:FP16;other:1:UINT8 --input_fp16_nodes=a;b",
        "--output_type=FP16 --precision_mode=force_fp16 --is_input_adjust_hw_layout=false,false --mode=3",
    )
]


def attempt(data: bytes, folder: Path) -> None:
    words = normalise(data.decode(errors="surrogateescape").replace("\0", "").split("\n"), _COMMANDS)
    pairs = (word.removeprefix("--").partition("=") for word in words if word.startswith("--"))
    given = {name: value for name, _, value in pairs if name not in PATH_OPTIONS}  # Nothing is read from the disk.
    recorded = json.loads(json.dumps(parse_options(given | {"model": "x.onnx"}).recorded()))
    again = parse_options(recorded | {"model": "x.onnx"}).recorded()
    assert again == recorded, f"{given} is recorded as {recorded}, which reads back as {again}"
