"""Versions that enter Evidence and cache keys."""

import sys
from functools import cache
from pathlib import Path

VERSION = "0.1.0"


@cache
def library_version(distribution: str) -> str | None:
    """The installed version of a library, or None, found without importing the library."""
    # importlib.metadata costs 40 ms to import, which a cached call would notice.
    for folder in sys.path:
        for info in Path(folder).glob(f"{distribution}-*.dist-info"):
            return info.name.removesuffix(".dist-info").partition("-")[2]
    from importlib import metadata

    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


@cache
def build_fingerprint() -> str:
    """Changes whenever unforge's own code does, so a cache never outlives the code that filled it.

    It enters cache keys only. Evidence IDs do not depend on it.
    """
    import hashlib

    digest = hashlib.sha256()
    for text in package_sources().values():
        digest.update(text)
    return digest.hexdigest()[:16]


@cache
def package_sources() -> dict[str, bytes]:
    """The text of each module of unforge, by dotted name."""
    package = Path(__file__).parent.parent
    skip = len(package.parts) - 1
    return {
        ".".join(path.parts[skip:]).removesuffix(".py"): path.read_bytes()
        for path in sorted(package.rglob("*.py"))
    }
