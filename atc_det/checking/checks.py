"""Runs one property's trials, and sums up what they show."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from atc_det.checking import rerun_trials, token_trials, trials
from atc_det.checking.alignment import Alignment
from atc_det.checking.causes import Cause, Failure, find_cause
from atc_det.checking.distances import Array, Distance, fingerprint, measure, tensors_of
from atc_det.checking.subject import Subject
from atc_det.checking.trials import NotTriedError, Trial
from atc_det.runtime.errors import AtcError, Code

HELD, FAILED, NOT_TRIED = "held", "failed", "not_tried"

_TRIALS: dict[str, Callable[[Subject], Iterator[Trial]]] = {
    "repeats": rerun_trials.repeats,
    "process": rerun_trials.process,
    "threads": rerun_trials.threads,
    "concurrent_calls": rerun_trials.concurrent_calls,
    "row_position": trials.row_position,
    "batch_size": trials.batch_size,
    "batch_mates": trials.batch_mates,
    "right_padding": partial(token_trials.padding, on_left=False),
    "left_padding": partial(token_trials.padding, on_left=True),
    "cached_decoding": token_trials.cached_decoding,
    "processor": rerun_trials.processor,
}
_REFUSALS = Code.NODE_FAILED, Code.BAD_FEED
_MOST_TRACES = 2


@dataclass
class Check:
    """`reason` says why it was not tried. `trials` are those that ran, and `failed_trial` the one that was traced."""

    name: str
    promised: bool
    status: str = NOT_TRIED
    reason: str | None = None
    values: int = 0
    differing: int = 0
    max_ulp: int | None = None
    trials: list[str] = field(default_factory=list)
    failed_trial: str | None = None
    cause: Cause | None = None
    notes: list[str] = field(default_factory=list)


def _row(array: Array, axis: int, index: int) -> Array:
    return array[(slice(None),) * axis + (slice(index, index + 1),)]


class Checker:
    def __init__(self, subject: Subject, check: Check) -> None:
        self._subject, self._check = subject, check
        self._failures: list[Failure] = []
        self._has_seen_numbers = False

    def run(self) -> None:
        check = self._check
        try:
            for trial in _TRIALS[check.name](self._subject):
                try:
                    self._try(trial)
                except AtcError as error:
                    self._note_refusal(f"the model does not run with {trial.description}", error)
        except NotTriedError as error:
            check.reason = str(error)
        except AtcError as error:
            self._note_refusal("the model does not run on this check's feeds", error)
        if self._failures:
            check.status = FAILED
            self._explain()
        elif self._has_seen_numbers:
            check.status = HELD
        elif check.reason is None:
            nothing = (
                "the outputs are empty or all NaN" if check.trials else "the artifact's shapes leave no room for it"
            )
            check.reason = check.notes.pop(0) if check.notes else nothing

    def _note_refusal(self, what: str, error: AtcError) -> None:
        if error.code not in _REFUSALS:
            raise error
        self._note(f"{what}: {error.message.rsplit('. ', 1)[0]}")

    def _note(self, note: str) -> None:
        if note not in self._check.notes:
            self._check.notes.append(note)

    def _try(self, trial: Trial) -> None:
        check, subject = self._check, self._subject
        first, second = (known or subject.results(run) for known, run in zip(trial.results, trial.runs, strict=True))
        check.trials.append(trial.description)
        failure = None
        for alignment in trial.alignments:
            outputs = []
            for name in trial.outputs or subject.output_names:
                for a, b in self._parts(trial, alignment, name, first[name], second[name]):
                    if not self._count(a, measure(a, b)).equal:
                        outputs.append(name)
            if outputs and not failure:
                failure = Failure(trial, alignment, outputs, {name: fingerprint(first[name]) for name in outputs})
        self._failures += [failure] if failure else []

    def _count(self, value: Any, distance: Distance) -> Distance:
        check = self._check
        check.values, check.differing = check.values + distance.values, check.differing + distance.differing
        if distance.max_ulp is not None:
            check.max_ulp = max(check.max_ulp or 0, distance.max_ulp)
        if distance.mismatch:
            self._note(f"an output changes its shape or type: {distance.mismatch}")
        self._has_seen_numbers = self._has_seen_numbers or any((x == x).any() for x in tensors_of(value))
        return distance

    def _parts(self, trial: Trial, alignment: Alignment, name: str, a: Any, b: Any) -> Iterator[tuple[Any, Any]]:
        """The parts of an output that should agree. There are none where we cannot tell which those are."""
        subject, window = self._subject, alignment.window
        if window is None:
            yield a, b
            return
        if trial.moves_rows and (axis := subject.output_axes[name]) is not None and a.ndim == b.ndim > axis:
            x, y = (_row(whole, axis, start) for whole, start in zip((a, b), window.starts, strict=True))
            if x.shape != y.shape:  # As long as its longest row. What a sample has alone, it must have anywhere.
                own = subject.results(subject.alone(window.starts[0], trial.runs[0]))[name]
                x, y = (part[tuple(map(slice, own.shape))] if own.ndim == a.ndim else part for part in (x, y))
            yield x, y
            return
        left, right = list(tensors_of(a)), list(tensors_of(b))
        if trial.moves_rows and subject.overrides.get(name, 0) is None:
            self._note(f"{name!r} is left out, as --batch_axis asks")
        elif len(left) != len(right) or (trial.moves_rows and name not in subject.regular_outputs):
            self._note(f"{name!r} is left out, since no axis of it follows the rows")
        else:
            pairs = [alignment.closest(x, y) for x, y in zip(left, right, strict=True)]
            if all(measure(*pair).equal for pair in pairs) or name in subject.tracer.from_data:
                yield from pairs
            else:
                self._note(f"{name!r} is left out, since it follows from shapes alone")

    def _explain(self) -> None:
        check = self._check
        for failure in self._failures[:_MOST_TRACES]:
            try:
                cause = find_cause(self._subject, check.name, failure)
            except AtcError as error:
                cause = Cause(None, None, None, f"The nodes cannot run one by one. {error.message}", False)
            if check.cause is None or cause.node:
                check.cause, check.failed_trial = cause, failure.trial.description
            if cause.node:
                return
