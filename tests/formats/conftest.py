import pytest

from tests.formats.snapshots import RELEASES


@pytest.fixture(params=RELEASES, ids=lambda directory: directory.name)
def release(request):
    """The directory of each release that `capture.py` has pinned."""
    return request.param
