import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_data():
    """The folder of real datasets with known orders, which is not part of the repository."""
    folder = Path(os.environ.get("GMNBIO_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no reference datasets; set GMNBIO_DATA")
    return folder
