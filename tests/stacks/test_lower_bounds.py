"""The environment that stands for the lower bounds holds exactly those versions."""

from importlib.metadata import version

import pytest
from lower_bounds import lower_bounds
from packaging.version import Version


@pytest.mark.parametrize(("name", "bound"), lower_bounds().items())
def test_the_installed_version_is_the_bound(name, bound):
    assert Version(Version(version(name)).public) == Version(bound)
