"""The examples and the real models, which may have to be downloaded."""

import os
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError

import atc_det
from models.fetch import real_model
from tests.support.paths import EXAMPLES
from tests.support.sessions import level_options


def give_up_download(what, error):
    """Skips the test, except in CI, where a skip would hide that it never runs."""
    if os.environ.get("CI"):
        pytest.fail(f"cannot download {what}: {error}")
    pytest.skip(f"cannot download {what}")


@cache
def _download_error(name):
    """Cached, so that only the first test waits for the retries."""
    try:
        real_model(name)
    except LocalEntryNotFoundError as error:
        return error
    return None


def named_model(name):
    """The path and the feeds of an example or of a real model."""
    if (path := EXAMPLES / f"{name}.onnx").exists():
        return path, dict(np.load(path.with_suffix(".npz")))
    if error := _download_error(name):
        give_up_download(f"the model {name}", error)
    return real_model(name)


def open_named(name, level=2, threads=2, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = atc_det.compile(named_model(name)[0], Path(folder) / name, **level_options(level), **options)
        return atc_det.InferenceSession(path, threads)


def large(*names):
    return [pytest.param(name, marks=pytest.mark.large) for name in names]
