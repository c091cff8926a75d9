"""Reads tensor files into one set of feeds, for the commands that take no data set."""

from collections.abc import Sequence

import numpy as np

from atc_det.formats.digests import digest_array
from atc_det.formats.stored_arrays import Array
from atc_det.heuristics.batch_axes import Axes, count_rows, declared_axes, fits, without_axis
from atc_det.inputs.listing import Listing
from atc_det.inputs.samples import SampleReader
from atc_det.inputs.sources import Spec
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.ir.graph import ValueInfo
from atc_det.runtime.session import InferenceSession

_MAX_SAMPLES_READ = 64


def read_feeds(spec: Spec, inputs: Sequence[ValueInfo]) -> dict[str, Array]:
    """`spec` is what `--input` takes, or a list of several, and must name one sample or one batch."""
    listing = Listing(spec, [value.name for value in inputs])
    if len(listing) > 1:
        raise AtcError(
            Code.BAD_FEED,
            f"{str(listing.folders[0])!r} holds {len(listing)} samples, and this command takes one set of feeds. "
            f"Name one, such as {','.join(map(str, listing.paths(0)))!r}.",
        )
    return SampleReader(listing, inputs, declared_axes(inputs), {}).read(0)


def read_first_batch(spec: Spec, session: InferenceSession, axes: Axes, rows: int) -> dict[str, Array]:
    """Of a data set: its first sample, and those of the next ones that can share a batch of about `rows` with it."""
    listing = Listing(spec, [value.name for value in session.get_inputs()])
    reader = SampleReader(listing, session.get_inputs(), axes, {})
    batch = joined = reader.read(0)
    for sample in map(reader.read, range(1, len(listing))[:_MAX_SAMPLES_READ]):
        if (count := count_rows(joined, axes)) is None or count >= rows:
            break
        if sample.keys() == joined.keys() and all(_can_join(joined[n], sample[n], axes[n]) for n in sample):
            joined = {n: x if axes[n] is None else np.concatenate([x, sample[n]], axes[n]) for n, x in joined.items()}
            batch = joined if fits(session, joined) else batch
    if len(listing) > 1:
        folder = str(listing.folders[0])
        listing.notice(f"{folder!r} holds {len(listing)} samples. Only one batch from its start is tried.")
    return batch


def _can_join(a: Array, b: Array, axis: int | None) -> bool:
    if axis is None:
        return digest_array(a) == digest_array(b)
    return a.ndim == b.ndim > axis and without_axis(a.shape, axis) == without_axis(b.shape, axis)
