"""As a script, prints each lower bound in pyproject.toml as an exact requirement."""

import re
from pathlib import Path

PROJECT = Path(__file__).parents[2] / "pyproject.toml"


def lower_bounds():
    """The lowest version of each package that the library or one of its extras allows."""
    _, project = PROJECT.read_text(encoding="utf-8").split("\n[project]\n")
    return dict(re.findall(r'"([\w.-]+)>=([\d.]+)"', project))


if __name__ == "__main__":
    for name, version in lower_bounds().items():
        print(f"{name}=={version}")
