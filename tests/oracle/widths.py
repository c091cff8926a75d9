"""Elementary functions in the width of their argument."""

import numpy as np

from tests.oracle import functions, functions64


def _in_either_width(narrow, wide):
    return lambda x: np.float64(wide(float(x))) if x.dtype == np.float64 else narrow(x)


exp = _in_either_width(functions.exp, functions64.exp)
log = _in_either_width(functions.log, functions64.log)
log1p = _in_either_width(functions.log1p, functions64.log1p)
