"""Watches the tracer, and gives what a plan of plain integers would."""

from contextlib import contextmanager
from unittest.mock import patch

from atc_det import AtcError
from atc_det.runtime.execution.loops import LoopRunner
from atc_det.runtime.segments.tracing import Tracer
from tests.support import assert_same_bytes


@contextmanager
def watched_traces():
    """Yields a list that gets, for each plan that is traced, whether it is general."""
    traces, trace = [], Tracer.trace

    def watched(self, forms, is_general=True):
        plan = trace(self, forms, is_general)
        traces.append(is_general)
        return plan

    with patch.object(Tracer, "trace", watched):
        yield traces


@contextmanager
def plain_planning():
    """Each shape is planned by itself, with no symbols, and each iteration of a loop runs from Python."""
    trace = Tracer.trace
    with (
        patch.object(Tracer, "trace", lambda self, forms, is_general=True: trace(self, forms, False)),
        patch.object(LoopRunner, "_trace", lambda *arguments: None),
    ):
        yield


def outcome(session, feeds):
    try:
        return session.run(None, feeds)
    except AtcError as error:
        return str(error)


def assert_like_plain_planning(open_one, all_feeds):
    """One session takes the feeds in turn. Returns how many plans it traced, and how many feeds it refused."""
    with plain_planning():
        fresh = open_one()
        expected = [outcome(fresh, feeds) for feeds in all_feeds]
    session, count = open_one(), 0
    for feeds, wanted in zip(all_feeds, expected, strict=True):
        with watched_traces() as traces:
            actual = outcome(session, feeds)
        if isinstance(wanted, str) or isinstance(actual, str):
            assert actual == wanted
        else:
            assert_same_bytes(actual, wanted)
            assert all(traces), "it fell back on plain integers"
        count += len(traces)
    return count, sum(isinstance(each, str) for each in expected)
