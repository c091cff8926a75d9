"""The compile driver: options and a model in, an artifact out."""

import itertools
import logging
import os
from pathlib import Path
from typing import Any

import onnx_ir as ir

from atc_det import __version__
from atc_det.logs import logging_at
from atc_det.options import Options, parse_options
from atc_det.runtime import artifact
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.files import is_same_file
from atc_det.runtime.float_environment import default_float_environment

with default_float_environment():  # Importing works out the recipes' constants.
    from atc_det.passes.load import load
    from atc_det.passes.outline import outline
    from atc_det.passes.pipeline import run_passes
    from atc_det.passes.save import save

_logger = logging.getLogger("atc_det")


def compile(model: str | os.PathLike[str], output: str | os.PathLike[str] | None = None, **options: Any) -> Path:
    """Compiles an ONNX file and returns the artifact's path. The keywords are the command line's options."""
    return compile_with(parse_options({"model": model, "output": output, **options}))


def compile_with(options: Options) -> Path:
    path = options.artifact_path
    if is_same_file(path, options.model):
        raise AtcError(Code.BAD_OPTION, f"The output {str(path)!r} would replace the model. Choose another --output.")
    with logging_at(options.log), default_float_environment():
        for notice in options.notices:
            _logger.warning("%s", notice)
        try:
            artifact.write(_build(options), path)
        except MemoryError:
            raise AtcError(Code.OUT_OF_MEMORY, "The model does not fit in memory. Compile it with more.") from None
        _logger.info("Wrote %r at level %d", str(path), options.level)
    return path


def _build(options: Options) -> artifact.Artifact:
    numbers = itertools.count()
    outlines: list[bytes] = []

    def report(stage: str, model: ir.Model) -> None:
        _logger.info("After %s: %d nodes", stage, len(model.graph))
        if stage == "check" or (stage == "inline" and has_functions):
            outlines.append(outline(model))
        if options.dump_folder:
            save(model, options.dump_folder / f"{options.artifact_path.stem}.{next(numbers):02}_{stage}.onnx")

    model, sha256 = load(options.model)
    has_functions = bool(model.functions)
    graph = run_passes(model, options.level, report)
    opsets = dict(sorted(model.opset_imports.items()))
    manifest = artifact.Manifest(options.level, options.recorded(), sha256, opsets, f"atc-det {__version__}")
    return artifact.Artifact(manifest, graph, outline=outlines[-1])
