"""Reads tensor files into one set of feeds, for the commands that take no data set."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from atc_det.formats.digests import digest_array
from atc_det.formats.stored_arrays import Array
from atc_det.heuristics.batch_axes import Axes, count_rows, declared_axes, fits, without_axis
from atc_det.inputs.samples import SampleReader, notices
from atc_det.inputs.sources import Listing, Spec, parse_sources
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.ir.graph import ValueInfo
from atc_det.runtime.session import InferenceSession

_MOST_SAMPLES_READ = 64


def read_feeds(spec: Spec, inputs: Sequence[ValueInfo]) -> dict[str, Array]:
    """`spec` is what `--input` takes, or a list of several, and must name one sample or one batch."""
    names, notice = [value.name for value in inputs], notices()
    listing = Listing(parse_sources(spec, names), names, notice)
    if len(listing) > 1:
        raise AtcError(
            Code.BAD_FEED,
            f"{str(listing.folders[0])!r} holds {len(listing)} samples, and this command takes one set of feeds. "
            f"Name one, such as {','.join(str(source.path) for source in listing.sample(0))!r}.",
        )
    return next(_samples(listing, inputs, declared_axes(inputs)))


def read_first_batch(spec: Spec, session: InferenceSession, axes: Axes, rows: int) -> dict[str, Array]:
    """Of a data set: its first sample, and those of the next ones that can share a batch of about `rows` with it."""
    inputs, notice = session.get_inputs(), notices()
    listing = Listing(parse_sources(spec, names := [value.name for value in inputs]), names, notice)
    samples = _samples(listing, inputs, axes)
    batch = joined = next(samples)
    for sample in islice(samples, _MOST_SAMPLES_READ):
        if (count := count_rows(joined, axes)) is None or count >= rows:
            break
        if sample.keys() == joined.keys() and all(_can_join(joined[n], sample[n], axes[n]) for n in sample):
            joined = {n: x if axes[n] is None else np.concatenate([x, sample[n]], axes[n]) for n, x in joined.items()}
            batch = joined if fits(session, joined) else batch
    if len(listing) > 1:
        notice(f"{str(listing.folders[0])!r} holds {len(listing)} samples. Only one batch from its start is tried.")
    return batch


def _samples(listing: Listing, inputs: Sequence[ValueInfo], axes: Axes) -> Iterator[dict[str, Array]]:
    reader = SampleReader(inputs, axes, {}, bool(listing.folders))
    for index in range(len(listing)):
        with reader.open(listing, index) as feeds:
            arrays = {name: feed.whole() for name, feed in feeds.items()}
        yield arrays


def _can_join(a: Array, b: Array, axis: int | None) -> bool:
    if axis is None:
        return digest_array(a) == digest_array(b)
    return a.ndim == b.ndim > axis and without_axis(a.shape, axis) == without_axis(b.shape, axis)
