"""The cache that is used when no folder is named: private to the user, and of a limited size.

It is in the platform's cache folder, such as ``~/.cache/mimseg``. Two environment variables set it:

``MIMSEG_CACHE_DIR``
    Another place for it, or "off".
``MIMSEG_CACHE_GB``
    Its limit; 10 by default. It also never takes more than half of the disk's free space.
"""

import os
import shutil
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

# Only files that are named as mimseg names them, finished or not, are ever counted or deleted.
_OWN_FILES = ("*/" + "[0-9a-f]" * 64 + ".safetensors", "*/.mimseg-*.safetensors")
_RECENT_SECONDS = 3600
_RECOUNT_SECONDS = 60  # other processes may be writing too


class UserCache:
    """A folder whose least recently used files make way for new ones.

    Files that were used in the last hour stay, and the new one is then not kept. Otherwise a
    collection that is larger than the cache would push out each photo before it came round again.
    """

    def __init__(self, folder: Path, limit: float) -> None:
        self.folder, self._limit = folder, limit
        self._lock, self._counted_at = threading.Lock(), -float("inf")
        self._room = 0.0
        self._stale: list[tuple[float, int, Path]] = []  # the oldest is last

    def mark_used(self, path: Path) -> None:
        """Record that a file was read."""
        with suppress(OSError):
            os.utime(path)

    def make_room(self, n_bytes: int) -> bool:
        """Delete old files until `n_bytes` more are within the limit; return whether they are."""
        with self._lock:
            if time.monotonic() > self._counted_at + _RECOUNT_SECONDS or not self.folder.exists():
                self._count()
            while self._room < n_bytes and self._stale:
                used_at, size, path = self._stale.pop()
                with suppress(FileNotFoundError):
                    if path.stat().st_mtime == used_at:
                        path.unlink()
                        self._room += size
            if fits := n_bytes <= self._room:
                self._room -= n_bytes
            return fits

    def _count(self) -> None:
        _make_private(self.folder)
        files = []
        for path in (path for pattern in _OWN_FILES for path in self.folder.glob(pattern)):
            with suppress(FileNotFoundError):
                status = path.stat()
                files.append((status.st_mtime, status.st_size, path))
        used = sum(size for _, size, _ in files)
        self._room = min(self._limit, (shutil.disk_usage(self.folder).free + used) / 2) - used
        recent = time.time() - _RECENT_SECONDS
        self._stale = sorted((file for file in files if file[0] < recent), reverse=True)
        self._counted_at = time.monotonic()


def user_cache() -> UserCache | None:
    """Return the user's cache, or None if it is off or cannot be made private."""
    return _open(os.environ.get("MIMSEG_CACHE_DIR"), os.environ.get("MIMSEG_CACHE_GB") or "10")


@cache
def _open(place: str | None, gigabytes: str) -> UserCache | None:
    try:
        limit = float(gigabytes) * 1e9
    except ValueError:
        raise ValueError(f"MIMSEG_CACHE_GB must be a number, not {gigabytes!r}.") from None
    if not limit > 0 or (place or "").lower() == "off":
        return None
    # The cache is a folder of its own inside the place, whose permissions are not ours to change.
    folder = Path(place, "mimseg").expanduser() if place else user_cache_path("mimseg", False)
    try:
        _make_private(folder)
    except OSError:
        return None
    return UserCache(folder.absolute(), limit)


def _make_private(folder: Path) -> None:
    """Features give away much of their photos, and a planted network would give wrong masks."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.name == "posix":  # on Windows, a user's cache folder is private already
        if folder.stat().st_uid != os.geteuid():
            raise PermissionError(f"{folder} belongs to another user.")
        folder.chmod(0o700)
