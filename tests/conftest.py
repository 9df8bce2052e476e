import os

import pytest

# Many tests start Python. Without its cache, each start would compile npubench again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True, scope="session")
def cache_apart_from_the_users(tmp_path_factory):
    """Tests share it, and so do the processes that they start."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NPUBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
