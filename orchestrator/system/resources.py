"""The data files that are distributed with the code."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent


def get_data_directory(name: str) -> Path:
    """Return the data directory `name`, which is inside the package in a wheel and at the root in a checkout."""
    packaged_directory = _PACKAGE_DIRECTORY / "_data" / name
    return packaged_directory if packaged_directory.is_dir() else _PACKAGE_DIRECTORY.parent / name
