"""A model's graph with the optimisations, and its session without them."""

import pytest

from atc_det.passes import pipeline
from atc_det.passes.optimisations import OPTIMISATIONS
from atc_det.runtime import artifact
from tests.support import compile_model, open_session


def plain_session(model):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "PIPELINE", [each for each in pipeline.PIPELINE if each.__name__ not in OPTIMISATIONS])
        return open_session(model)


def emitted(model, folder):
    return artifact.read(compile_model(model, folder)).graph
