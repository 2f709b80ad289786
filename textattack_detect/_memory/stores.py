"""Where entries are kept beyond the process: a file for decisions, and a server for replicas.

Both are logs. Each process reads what is new in them into an index of its own, so the rules need
no second form for the server, and go on while it is down.
"""

import collections
import contextlib
import re
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from textattack_detect._console import notice
from textattack_detect._defaults import MEMORY_KEY_VARIABLE
from textattack_detect._errors import DetectError, first_line
from textattack_detect._memory.entries import VERSION, Entry
from textattack_detect._memory.rules import SHELVES, Shelf

_TIMEOUT_SECONDS = 0.5
_RETRY_SECONDS = 2.0
_PAGE = 1000
_MOST_UNSENT = 10_000
# A stream keeps this many more entries than this process has, for what others have just added.
_SLACK = 1000


class NotStored(DetectError):
    """Decisions could not be written, and none of them was taken."""


class DecisionFile:
    """An SQLite file, which several processes may share."""

    def __init__(self, path: Path, key_id: str) -> None:
        self.path, self._key_id, self._last = path, key_id, 0

    def read(self) -> list[Entry]:
        """Return the entries that were added since the last call."""
        if not self.path.exists():
            return []
        with self._opened() as database:
            if not self._is_set_up(database):
                return []
            query = "SELECT number, entry FROM decisions WHERE number > ? ORDER BY number"
            rows = database.execute(query, [self._last]).fetchall()
            found = [Entry.from_bytes(entry) for _, entry in rows]
        self._last = rows[-1][0] if rows else self._last
        return found

    def write(self, entries: Sequence[Entry], seconds: Mapping[Shelf, float], now: float) -> None:
        """Add these, in place of earlier ones on the same texts, and delete the expired ones."""
        with self._opened() as database:
            if not self.path.stat().st_size:
                self.path.chmod(0o600)
            database.execute("PRAGMA secure_delete = ON")
            database.execute("BEGIN IMMEDIATE")
            if not self._is_set_up(database):
                database.execute(f"PRAGMA user_version = {VERSION}")
                database.execute("CREATE TABLE keys (id TEXT)")
                database.execute("INSERT INTO keys VALUES (?)", [self._key_id])
                database.execute(
                    "CREATE TABLE decisions (number INTEGER PRIMARY KEY AUTOINCREMENT, "
                    "identity INTEGER UNIQUE, expires REAL, entry BLOB)"
                )
            database.execute("DELETE FROM decisions WHERE expires < ?", [now])
            database.executemany(
                "REPLACE INTO decisions (identity, expires, entry) VALUES (?, ?, ?)",
                [(e.identity, e.time + seconds[SHELVES[e.kind]], e.to_bytes()) for e in entries],
            )

    def _is_set_up(self, database: sqlite3.Connection) -> bool:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise DetectError(f"{self.path} is from a later release. Upgrade textattack-detect.")
        if not version and database.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise ValueError("it is another program's database")
        if version and database.execute("SELECT id FROM keys").fetchone() != (self._key_id,):
            raise DetectError(
                f"the decisions in {self.path} were made under another key, so they match no text. "
                f"Use the monitor or the {MEMORY_KEY_VARIABLE} that they were made with, or name "
                "another file with --feedback-file (feedback_file=)."
            )
        return bool(version)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            with contextlib.closing(sqlite3.connect(self.path)) as database, database:
                yield database
        except DetectError:
            raise
        except (sqlite3.Error, OSError, ValueError) as error:
            raise NotStored(
                f"cannot use {self.path} for the reviewers' decisions ({first_line(error)}). Name "
                "another file with --feedback-file (feedback_file=)."
            ) from None


class Server:
    """Redis or Valkey, with one stream for each shelf. A failure only sets `is_reachable`."""

    def __init__(self, url: str, key_id: str, seconds: Mapping[Shelf, float]) -> None:
        try:
            import redis
            from redis.backoff import NoBackoff
            from redis.retry import Retry
        except ModuleNotFoundError as error:
            raise DetectError(
                "a shared memory needs the package redis. Run `pip install redis`."
            ) from error
        waits = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), _TIMEOUT_SECONDS)
        # The messages never quote the address, as it may hold a password.
        try:
            scheme, _, rest = url.partition("://")
            # These two options of an address would change the form of the replies.
            rest = re.sub(r"(?<=[?&])(protocol|decode_responses)=\w*&?", "", rest)
            known = f"{scheme.lower().replace('valkey', 'redis')}://{rest}"
            self._client: Any = redis.Redis.from_url(known, retry=Retry(NoBackoff(), 0), **waits)
            self.name = urlsplit(known).hostname or urlsplit(known).path
        except (TypeError, ValueError):
            raise DetectError(
                "the memory's address must be like redis://HOST:6379/0, and start with redis, "
                "rediss, valkey, valkeys or unix."
            ) from None
        self._failures, self._seconds = (redis.RedisError, OSError), seconds
        # The braces keep the streams on one node of a cluster.
        self._streams = {s: f"textattack-detect:{VERSION}:{{{key_id}}}:{s}" for s in seconds}
        self._cursors = dict.fromkeys(self._streams.values(), "0")
        self._unsent: collections.deque[Entry] = collections.deque(maxlen=_MOST_UNSENT)
        self._failed_at: float | None = None
        # Writing trims the streams to this process's sizes, so it must have read them first.
        self._may_write = False
        try:
            self._client.ping()
        except (redis.AuthenticationError, redis.ResponseError, TypeError) as error:
            raise DetectError(
                f"the memory's server at {self.name} refuses us ({first_line(error)}). Check the "
                "address and its password."
            ) from None
        except self._failures as error:
            self._fail(error)

    @property
    def is_reachable(self) -> bool:
        return self._failed_at is None

    def read(self) -> Iterator[Entry]:
        """Yield the entries that were added since the last call, by any replica."""
        if self._failed_at is not None and time.monotonic() - self._failed_at < _RETRY_SECONDS:
            return
        try:
            is_behind = True
            while is_behind:
                reply = self._client.xread(self._cursors, _PAGE)
                is_behind = any(len(rows) == _PAGE for _, rows in reply)
                for stream, rows in reply:
                    self._cursors[stream.decode()] = rows[-1][0]
                    for _, row in rows:
                        with contextlib.suppress(KeyError, ValueError):
                            yield Entry.from_bytes(row[b"entry"])
        except self._failures as error:
            self._fail(error)
        else:
            self._may_write = True

    def write(self, entries: Sequence[Entry], sizes: Mapping[Shelf, int]) -> None:
        """Send these and all that is still unsent, or else keep them for the next call."""
        self._unsent += entries
        if self._may_write and self._send(self._unsent, sizes):
            self._unsent.clear()

    def write_now(self, entries: Sequence[Entry], sizes: Mapping[Shelf, int]) -> None:
        if not (self._may_write and self._send(entries, sizes)):
            raise NotStored("the memory's server does not answer, so no decision was taken.")

    def _send(self, entries: Sequence[Entry], sizes: Mapping[Shelf, int]) -> bool:
        """`sizes` are this process's shelves'. They bound the streams, which hold the same."""
        batch = self._client.pipeline()
        for entry in entries:
            most = sizes[shelf := SHELVES[entry.kind]] + len(entries) + _SLACK
            batch.xadd(self._streams[shelf], {"entry": entry.to_bytes()}, maxlen=most)
        for shelf in {SHELVES[entry.kind] for entry in entries}:
            stream, seconds = self._streams[shelf], self._seconds[shelf]
            batch.xtrim(
                stream, minid=max(0, int(1000 * (time.time() - seconds))), approximate=False
            )
            batch.pexpire(stream, int(1000 * seconds) + 1)
        try:
            batch.execute()
        except self._failures as error:
            self._fail(error)
            return False
        if not self.is_reachable:
            notice("the memory's server answers again.")
        self._failed_at = None
        return True

    def _fail(self, error: Exception) -> None:
        if self.is_reachable:
            notice(
                f"the memory's server at {self.name} fails ({type(error).__name__}). Until it is "
                "back, this process remembers only what it sees itself."
            )
        self._failed_at, self._may_write = time.monotonic(), False
