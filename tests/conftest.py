import os
from pathlib import Path

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")
ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def data():
    """The folder of reference data; tests that ask for it skip where it is absent."""
    folder = Path(os.environ.get("INLIER_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("INLIER_DATA does not name a folder of reference data")
    return folder


@pytest.fixture(scope="session")
def subprocess_env():
    """An environment in which a new Python imports the package under test."""
    return os.environ | {"PYTHONPATH": str(ROOT / "src")}
