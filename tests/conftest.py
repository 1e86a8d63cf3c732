import os
from pathlib import Path

import pytest

# Several test processes share the cores, and these tables are too small to gain from threads.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")


@pytest.fixture(scope="session")
def data_folder():
    folder = Path(os.environ.get("IMPUGAN_DATA", ""))
    if not (folder / "manifest.json").exists():
        pytest.skip("needs the benchmark data: set IMPUGAN_DATA to its folder")
    return folder.resolve()
