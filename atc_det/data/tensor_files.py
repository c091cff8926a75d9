"""One set of feeds from files, and one set of results as plain arrays."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from atc_det.data.digests import digest_array
from atc_det.data.samples import SampleReader, notices
from atc_det.data.sources import Listing, Spec, parse_sources
from atc_det.data.stored_arrays import Array
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.graph import ValueInfo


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
    axes = {value.name: 0 if value.shape else None for value in inputs}
    with SampleReader(inputs, axes, {}, bool(listing.folders), notice).open(listing.sample(0)) as feeds:
        return {name: feed.whole() for name, feed in feeds.items()}


def as_arrays(names: Sequence[str], results: Sequence[Any]) -> dict[str, Array]:
    """A sequence gives an array for each item, `name[0]` and so on; an absent optional gives none."""

    def parts(name: str, result: Any) -> Iterator[tuple[str, Array]]:
        if isinstance(result, list | dict):
            for key, item in result.items() if isinstance(result, dict) else enumerate(result):
                yield from parts(f"{name}[{key}]", item)
        elif result is not None:
            array = np.asarray(result)
            yield name, array.astype(str) if array.dtype == object else array

    return dict(part for name, result in zip(names, results, strict=True) for part in parts(name, result))


def digest(array: Array) -> str:
    """The SHA-256 of the elements' bytes in row-major order."""
    return digest_array(array).sha256
