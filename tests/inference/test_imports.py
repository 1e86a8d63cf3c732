import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("program", "spared"),
    [
        (
            "from impugan import Source, ampute, metrics, pool, report; pool([1, 2], [1, 1])",
            {"torch", "sklearn", "scipy.stats"},
        ),
        ("from impugan.baselines import GlobalMean", {"torch"}),
    ],
)
def test_slow_libraries_are_loaded_only_by_what_needs_them(program, spared):
    command = [sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert spared & set(loaded) == set()
