"""The store's tables. A change is one more step in MIGRATIONS; old steps never change."""

APPLICATION_ID = 0x554E4647  # "UNFG"

_VERSION_1 = (
    # `skeleton` is the record with each big collection replaced by null; `collections` maps the
    # paths of those to their lengths, and `chunks` holds their content.
    """CREATE TABLE records (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        evidence_id TEXT NOT NULL UNIQUE,
        operation TEXT NOT NULL,
        subject_name TEXT,
        subject_sha256 TEXT,
        origin TEXT NOT NULL CHECK (origin IN ('produced', 'imported')),
        stored_at REAL NOT NULL,
        size INTEGER NOT NULL,
        collections BLOB NOT NULL,
        skeleton BLOB NOT NULL
    )""",
    """CREATE TABLE chunks (
        record INTEGER NOT NULL REFERENCES records ON DELETE CASCADE,
        collection INTEGER NOT NULL,
        position INTEGER NOT NULL,
        content BLOB NOT NULL,
        PRIMARY KEY (record, collection, position)
    )""",
    """CREATE TABLE links (
        record INTEGER NOT NULL REFERENCES records ON DELETE CASCADE,
        cited TEXT NOT NULL,
        PRIMARY KEY (record, cited)
    ) WITHOUT ROWID""",
    """CREATE TABLE answers (
        call_key TEXT PRIMARY KEY,
        record INTEGER NOT NULL REFERENCES records ON DELETE CASCADE
    ) WITHOUT ROWID""",
    "CREATE INDEX answers_by_record ON answers (record)",
    """CREATE TABLE cache (
        key TEXT PRIMARY KEY,
        kind TEXT NOT NULL,
        build TEXT NOT NULL,
        stored_at REAL NOT NULL,
        value BLOB NOT NULL
    )""",
    # Each revision of an unknown is a record; this says which records are the registry's.
    """CREATE TABLE unknowns (
        unknown_id TEXT NOT NULL,
        revision INTEGER NOT NULL,
        evidence_id TEXT NOT NULL REFERENCES records (evidence_id),
        PRIMARY KEY (unknown_id, revision)
    )""",
    """CREATE TABLE annotations (
        sha256 TEXT NOT NULL,
        scope TEXT NOT NULL,
        content BLOB NOT NULL,
        PRIMARY KEY (sha256, scope)
    )""",
)

MIGRATIONS: tuple[tuple[str, ...], ...] = (_VERSION_1,)
