"""Values that are dear to compute, stored by content outside any run."""

import hashlib
import json
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import filelock
import platformdirs

from lfjax import hosts
from lfjax.errors import UserError
from lfjax.progress import progress_bar

T = TypeVar("T")
V = TypeVar("V")
_SECONDS_A_CHUNK = 20


def cache_folder() -> Path:
    return Path(os.environ.get("LFJAX_CACHE") or platformdirs.user_cache_dir("lfjax")).expanduser()


def content_key(*parts: object) -> str:
    """A digest of JSON values, the same in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def content_seed(*parts: object) -> int:
    """A random seed that depends on the given values alone."""
    return int(content_key(*parts)[:16], 16)


class Store:
    """Bytes by key in one SQLite file, safe under a kill and for several processes at once."""

    def __init__(self, name: str, max_bytes: int | None = None) -> None:
        """Each of several hosts writes a file of its own. Without a cap, it reads the others' files too."""
        cache_folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        self._max_bytes, self._opened, host = max_bytes, time.time(), hosts.joined_as()
        path = cache_folder() / (f"{name}.sqlite" if host is None else f"{name}.host{host}.sqlite")
        try:
            self._open(path, name, alone=host is None)
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"The cache file {path} cannot be used ({error}). If the disk is full, free some space. If the file "
                "is damaged, move it away: what it held will be computed or requested again."
            ) from None

    def _open(self, path: Path, name: str, *, alone: bool) -> None:
        max_bytes = self._max_bytes
        self._db = sqlite3.connect(path, timeout=600, check_same_thread=False)
        # Two processes that set a journal mode at once fail without waiting.
        with filelock.FileLock(cache_folder() / ".lock"):
            # A log lets hundreds of replies a second each have a commit. But large values would be written twice,
            # and its shared memory is not safe on a network disk.
            if max_bytes is None and alone:
                self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            # Use is recorded in a table of its own, so that a read does not rewrite a large value.
            self._db.executescript("""
                CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB);
                CREATE TABLE IF NOT EXISTS usage (key TEXT PRIMARY KEY, size INTEGER, used REAL);
            """)
            others = sorted(set(cache_folder().glob(f"{name}*.sqlite")) - {path}) if max_bytes is None else []
            # An empty one is another host's that has no tables yet.
            readers = (sqlite3.connect(o, timeout=600, check_same_thread=False) for o in others if o.stat().st_size)
            self._files = [self._db, *readers]
        self._size, self._full = self._total_size(), False

    def get(self, key: str) -> bytes | None:
        query = "SELECT value FROM entries WHERE key = ?"
        return next((value for file in self._files for (value,) in file.execute(query, (key,)).fetchall()), None)

    def under(self, prefix: str) -> dict[str, bytes]:
        """The entries whose keys start with `prefix`, by the rest of their keys."""
        query, span = "SELECT key, value FROM entries WHERE key BETWEEN ? AND ?", (prefix, prefix + "\x7f")
        return {
            key.removeprefix(prefix): value for file in self._files[::-1] for key, value in file.execute(query, span)
        }

    def put(self, entries: dict[str, bytes]) -> None:
        """Store the entries in one transaction; under a cap, only if room can be made. A key's first value stands."""
        with self._db:
            if self._max_bytes is not None:
                size = sum(map(len, entries.values()))
                # Summing at every write would take quadratic time, so other processes' writes are noticed late.
                if self._size + size > self._max_bytes and not self._make_room(self._max_bytes - size):
                    return
                self._size += size
                usage = [(key, len(value), time.time()) for key, value in entries.items()]
                self._db.executemany("REPLACE INTO usage VALUES (?, ?, ?)", usage)
            self._db.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?)", entries.items())

    def keep(self, keys: list[str]) -> None:
        """Mark entries as in use, so that this store does not evict them."""
        with self._db:
            self._db.executemany("UPDATE usage SET used = ? WHERE key = ?", [(time.time(), key) for key in keys])

    def _make_room(self, allowed: int) -> bool:
        if self._full:
            return False
        excess = self._total_size() - allowed
        if excess > 0:
            # Entries in use stay: evicting them would make every read of every epoch a miss.
            idle = self._db.execute("SELECT key, size FROM usage WHERE used < ? ORDER BY used", (self._opened,))
            for key, size in idle.fetchall():
                self._db.execute("DELETE FROM entries WHERE key = ?", (key,))
                self._db.execute("DELETE FROM usage WHERE key = ?", (key,))
                if (excess := excess - size) <= 0:
                    break
        self._size, self._full = allowed + excess, excess > 0
        return not self._full

    def _total_size(self) -> float:
        return self._db.execute("SELECT TOTAL(size) FROM usage").fetchone()[0]


def cached_values(
    identity: str, items: Sequence[T], compute: Callable[[Sequence[T]], list[V]], description: str, first: int = 16
) -> list[V]:
    """`compute(items)`, from JSON values to JSON values. Each is computed once ever, and saved within seconds."""
    store = Store("scores")
    keys = [content_key(identity, item) for item in items]
    by_key = dict(zip(keys, items, strict=True))

    def fetch(own: list[str]) -> dict[str, V]:
        values = {key: value for key in own if (value := store.get(key)) is not None}
        missing, size = [key for key in own if key not in values], first
        with progress_bar(description, len(missing), "rows") as bar:
            while missing:
                chunk, missing, started = missing[:size], missing[size:], time.monotonic()
                computed = compute([by_key[key] for key in chunk])
                fresh = {key: json.dumps(found).encode() for key, found in zip(chunk, computed, strict=True)}
                store.put(fresh)
                values |= fresh
                bar.update(len(chunk))
                size = max(first // 16, round(size * min(4, _SECONDS_A_CHUNK / max(time.monotonic() - started, 1e-3))))
        return {key: json.loads(value) for key, value in values.items()}

    return list(map(hosts.share(list(by_key), fetch).__getitem__, keys))
