"""A worker's task: bring one artifact up to date."""

import filecmp
import hashlib
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from logging.handlers import BufferingHandler
from pathlib import Path

from atc_det import __version__
from atc_det.batch.jobs import Outcome, Status
from atc_det.inspection.promises import withdrawals
from atc_det.logs import log_notices, logger
from atc_det.options import Options
from atc_det.runtime import artifact
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.system.files import is_same_file, reading

_logger_lock = threading.Lock()  # A Dask worker may have several threads, and their notices must not mix.


def build(options: Options, force: bool) -> Outcome:
    with _logger_lock, _collected_log() as records:
        start = time.perf_counter()
        try:
            outcome = _build(options, force or bool(options.dump_folder))
        except AtcError as error:
            outcome = Outcome(Status.FAILED, error)
        notices = tuple(each.getMessage() for each in records)
        return replace(outcome, notices=notices, seconds=time.perf_counter() - start)


def _build(options: Options, force: bool) -> Outcome:
    if os.path.exists(options.model) and not (options.model.is_file() or options.model.is_dir()):  # noqa: PTH110
        raise AtcError(Code.NOT_ONNX, f"{str(options.model)!r} is a pipe or a device. Give an ONNX file.")
    if not force and (existing := _up_to_date(options)):
        log_notices([*options.notices, *withdrawals(existing)], options.log)
        return _describe(Status.UP_TO_DATE, existing)
    from atc_det.compiler import compile_with  # A batch with nothing to do never loads the compiler.

    return _describe(Status.COMPILED, artifact.read(compile_with(options)))


def _describe(status: Status, built: artifact.Artifact) -> Outcome:
    digest, size = hashlib.sha256(built.contents).hexdigest(), len(built.contents)
    source, ending = built.manifest.source_sha256, bytes(built.contents[-32:])
    return Outcome(status, source_sha256=source, sha256=digest, size=size, ending=ending)


def _up_to_date(options: Options) -> artifact.Artifact | None:
    """The artifact, if it is whole and says that this release made it from these bytes and options."""
    path, link = options.artifact_path, options.platform_path
    with suppress(AtcError, OSError):
        is_alone = not options.needs_platform_path
        if path.is_file() and (is_alone or is_same_file(link, path) or filecmp.cmp(link, path, shallow=False)):
            existing = artifact.read(path)
            made = existing.manifest
            has_same_settings = (made.producer, made.options) == (f"atc-det {__version__}", options.recorded())
            if has_same_settings and _has_digest(options.model, made.source_sha256):
                return existing
    return None


def _has_digest(model: Path, sha256: str) -> bool:
    with reading(model, "model") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() == sha256:  # type: ignore[call-overload]
            return True
    from atc_det.passes.reading.load import load  # Only parsing tells a changed model from one with external data.

    return load(model).sha256 == sha256


@contextmanager
def _collected_log() -> Iterator[list[logging.LogRecord]]:
    collector = BufferingHandler(sys.maxsize)
    propagates, logger.propagate = logger.propagate, False
    logger.addHandler(collector)
    try:
        yield collector.buffer
    finally:
        logger.removeHandler(collector)
        logger.propagate = propagates
