"""Everything that unforge keeps between calls."""

import time
from pathlib import Path

from unforge.core.version import build_fingerprint
from unforge.evidence.canonical import digest_of
from unforge.evidence.database import Database
from unforge.evidence.retained import Records


class Store:
    """Cheap to make, and safe to use from any thread or process, workers included."""

    def __init__(self, home: str | Path) -> None:
        self.database = Database(Path(home) / "store.sqlite3")
        self.records = Records(self.database)

    def close(self) -> None:
        self.database.close()

    def cache_get(self, kind: str, key: object) -> bytes | None:
        """Something derived earlier, such as an index. `key` is any JSON value."""
        rows = self.database.query("SELECT value FROM cache WHERE key = ?", [cache_key(kind, key)])
        return rows[0][0] if rows else None

    def cache_put(self, kind: str, key: object, value: bytes) -> None:
        """The cache holds only what can be made again, so its values need no format version."""
        self.database.query(
            "INSERT OR REPLACE INTO cache VALUES (?, ?, ?, ?, ?)",
            [cache_key(kind, key), kind, build_fingerprint(), time.time(), value],
        )

    def annotations(self, sha256: str, scope: str) -> bytes | None:
        rows = self.database.query(
            "SELECT content FROM annotations WHERE sha256 = ? AND scope = ?", [sha256, scope]
        )
        return rows[0][0] if rows else None

    def put_annotations(self, sha256: str, scope: str, content: bytes) -> None:
        self.database.query(
            "INSERT OR REPLACE INTO annotations VALUES (?, ?, ?)", [sha256, scope, content]
        )

    def copy_annotations_to(self, other: "Store") -> None:
        for row in self.database.query("SELECT * FROM annotations"):
            other.put_annotations(*row)


def cache_key(kind: str, key: object) -> str:
    return digest_of([kind, key, build_fingerprint()])
