"""The operators that run on our kernels. Importing a module of this package registers its functions."""

import pkgutil
from importlib import import_module

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
