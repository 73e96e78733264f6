"""The probes' assertions, and the loop that runs them."""

import json
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest


def same(found, expected):
    """Equal to float64 round-off. A constant rounded through float32 is out by 1e-9 or more."""
    found, expected = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    np.testing.assert_allclose(found, expected, 1e-13, 1e-14, equal_nan=False, strict=True)


def fills(values, limit):
    """Uniform between -limit and limit, for a thousand values or more."""
    assert np.abs(values).max() <= limit
    quantiles = np.quantile(values, [0, 0.25, 0.5, 0.75, 1]) / limit
    assert np.all(np.abs(quantiles - [-1, -0.5, 0, 0.5, 1]) < [0.02, 0.1, 0.1, 0.1, 0.02])


def run(namespace, prepare, barred):
    """Run every probe in order, each after `prepare()`. The file named on the command line gets
    each one's traceback, or null if it passed."""
    errors = {}
    for name, probe in namespace.items():
        if name.startswith("probe_"):
            prepare()
            try:
                probe()
                errors[name] = None
            except (Exception, pytest.fail.Exception):
                errors[name] = traceback.format_exc()
    assert barred not in sys.modules, f"{barred} was loaded too"
    Path(sys.argv[1]).write_text(json.dumps(errors))
