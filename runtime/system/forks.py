"""Keeps a forked child from inheriting a lock, or work, that another thread of its parent was in the middle of."""

import os
import sys
import threading
from collections.abc import Callable
from functools import cached_property

# A fork waits for whoever holds this: around imports, and while machine code or an ONNX Runtime session is loaded.
fork_lock = threading.RLock()
_CAN_FORK = hasattr(os, "register_at_fork")
if _CAN_FORK:
    os.register_at_fork(before=fork_lock.acquire, after_in_parent=fork_lock.release, after_in_child=fork_lock.release)


def after_fork_in_child(reset: Callable[[], None]) -> None:
    if _CAN_FORK:
        os.register_at_fork(after_in_child=reset)


def _unlock_cached_properties() -> None:
    modules = [module for name, module in sys.modules.items() if name.startswith("atc_det.runtime.")]
    for owner in (value for module in modules for value in vars(module).values() if isinstance(value, type)):
        for member in vars(owner).values():
            if isinstance(member, cached_property):
                vars(member)["lock"] = threading.RLock()


if sys.version_info < (3, 12):  # Until then, each has one lock for all the instances of its class.
    after_fork_in_child(_unlock_cached_properties)
