"""A trial is two runs whose results should agree."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from atc_det.diagnostics.distances import fingerprint
from atc_det.diagnostics.loaded_model import Feeds
from atc_det.diagnostics.tracing import Run
from atc_det.verification.alignment import Alignment, Layouts


class NotTriedError(Exception):
    """Says why a check cannot be tried on this model."""


@dataclass(frozen=True)
class Trial:
    description: str
    runs: tuple[Run, Run]
    # One for each part that is compared. None compares whole outputs.
    alignments: Sequence[Alignment | None] = (None,)
    # Results that are known already, or that come from elsewhere than the subject's session.
    results: tuple[Feeds | None, Feeds | None] = None, None
    outputs: Collection[str] | None = None
    moves_rows: bool = False
    # Traces a second run that has other threads or another process: the fingerprint of each node's outputs.
    trace_second: Callable[[], dict[str, str]] | None = None
    # For a second run that continues the first: its feeds, given the first one's traced results.
    continue_first: Callable[[Feeds], Run] | None = None
    # Tried in order in place of the second run, if the model refuses its made-up values.
    fallbacks: Sequence[Run] = ()
    # The outputs' layouts as a probe found them, where the shapes allow several.
    layouts: Layouts = field(default_factory=dict)

    @property
    def second_runs(self) -> list[Run]:
        """The second run and its fallbacks, except any that equals the first run and so would prove nothing."""
        first, runs = self.runs[0], [self.runs[1], *self.fallbacks]
        if not all(each and len(set(each.window.starts)) == 1 for each in self.alignments):
            return runs
        own = fingerprint(first.feeds)
        return [run for run in runs if run.sample_ids != first.sample_ids or fingerprint(run.feeds) != own]
