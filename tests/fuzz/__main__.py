"""Runs one fuzzer for a bounded time: a module of `tests/fuzz/targets/` with `SEEDS` and `attempt(data, folder)`."""

import argparse
import hashlib
import logging
import os
import pkgutil
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from importlib import import_module
from pathlib import Path

import atheris

from tests.fuzz import targets

FINDINGS = Path("build/fuzz")
_SECONDS_FOR_ONE = 20


class Campaign:
    """Goes on after a finding, and keeps the first input for each place that raises."""

    def __init__(self, name: str, seconds: float, folder: Path) -> None:
        # Numba cannot compile instrumented bytecode.
        with atheris.instrument_imports(include=["atc_det"], exclude=["atc_det.runtime.kernels"]):
            self.target = import_module(f"{targets.__name__}.{name}")
        self._name, self._folder, self._end = name, folder, time.monotonic() + seconds
        self._outcomes = Counter[str]()
        self._places = set[tuple[str, int | None]]()

    def attempt(self, data: bytes) -> None:
        from atc_det.runtime.errors import AtcError, Code

        try:
            self._outcomes[self.target.attempt(data, self._folder) or "accepted"] += 1
        except targets.Skipped:
            self._outcomes["skipped"] += 1
        except BaseException as error:
            if isinstance(error, AtcError) and error.code != Code.INTERNAL:
                self._outcomes[error.code] += 1
            else:
                self._keep(data, error)
        if time.monotonic() > self._end:
            self.finish()

    def _keep(self, data: bytes, error: BaseException) -> None:
        if isinstance(error, KeyboardInterrupt):
            self.finish()
        last = traceback.extract_tb(error.__traceback__)[-1]
        self._outcomes["failed"] += 1
        if (last.filename, last.lineno) not in self._places:
            self._places.add((last.filename, last.lineno))
            (path := FINDINGS / f"{self._name}-{hashlib.sha256(data).hexdigest()[:12]}").write_bytes(data)
            print(f"Finding {path}", "".join(traceback.format_exception(error, limit=-3)), sep="\n", flush=True)

    def finish(self) -> None:
        """libFuzzer never returns, so this ends the process."""
        print(f"{self._outcomes.total()} inputs, {len(self._places)} findings: {dict(self._outcomes)}", flush=True)
        shutil.rmtree(self._folder)
        os._exit(int(bool(self._places)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("target", choices=[module.name for module in pkgutil.iter_modules(targets.__path__)])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--replay", type=Path, help="a finding to try once")
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="atc-det-fuzz-"))
    os.environ.setdefault("ATC_DET_MEMORY_LIMIT", "1G")
    logging.disable()
    FINDINGS.mkdir(parents=True, exist_ok=True)
    campaign = Campaign(options.target, options.seconds, folder)
    if options.replay:
        campaign.attempt(options.replay.read_bytes())
        campaign.finish()
    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(campaign.target.SEEDS):
        (corpus / str(number)).write_bytes(seed)
    flags = f"-timeout={_SECONDS_FOR_ONE}", f"-artifact_prefix={FINDINGS}/{options.target}-", "-verbosity=0"
    atheris.Setup([sys.argv[0], str(corpus), *flags], campaign.attempt)
    atheris.Fuzz()


main()
