"""The operators that run on our kernels. Importing this package declares them all."""

import pkgutil
from importlib import import_module

from atc_det.runtime.system.float_environment import default_float_environment

with default_float_environment():  # Importing computes the recipes' constants.
    for _module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{_module.name}")
