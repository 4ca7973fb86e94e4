"""Taking charge of a run's folder: locking it, and deciding whether to start or to resume."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from hypergraph.data.store import save_json
from hypergraph.training.request import SCRATCH, Request
from hypergraph.training.run import PICTURE, STEPS, Run


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Keep other processes out of a run's folder, and refuse a folder that is something else."""
    existed = out.exists()
    names = {path.name for path in out.iterdir() if path.name[0] != "."} if existed else set()
    if "run.json" not in names and names - {"teacher"}:
        raise ValueError(f"{out} is not empty and is not a run. Choose another folder.")
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock", timeout=0).acquire()
    except Timeout:
        raise ValueError(f"Another process is training {out}.") from None
    try:
        with lock:
            _remove_leftovers(out)
            try:
                yield
            finally:
                _remove_leftovers(out)
    finally:
        if not existed and {path.name for path in out.iterdir()} <= {".lock"}:
            shutil.rmtree(out)


def _remove_leftovers(out: Path) -> None:
    """Remove temporary files, which a killed process leaves behind."""
    shutil.rmtree(out / SCRATCH, ignore_errors=True)
    for path in [*out.glob(".mimseg-*.json"), *out.glob("cycle*/**/.mimseg-*")]:
        path.unlink()


def earlier_run(out: Path, overwrite: bool) -> Run | None:
    """Open the run in `out`, if there is one. With `overwrite`, a damaged one counts as none."""
    try:
        return Run(out, "cpu") if (out / "run.json").exists() else None
    except ValueError:
        if not overwrite:
            raise
    # Other programs write a run.json too, and the cache beside it is then not ours to delete.
    ours = any((out / name).is_dir() for name in ("cycle1", "cache/labeled", "teacher/sseg"))
    if not ours and {path.name for path in out.glob("[!.]*")} != {"run.json"}:
        raise ValueError(f"{out} is not empty and is not a run. Choose another folder.")
    return None


def trained_files(out: Path) -> list[Path]:
    """Return the files that training has written, with those that mark finished cycles first."""
    patterns = "metrics.json", STEPS, PICTURE, "*/*.safetensors", "pseudolabels/*/*.safetensors"
    return [path for pattern in patterns for path in out.glob(f"cycle*/{pattern}")]


def start_or_resume(out: Path, earlier: Run | None, request: Request, overwrite: bool) -> None:
    """Leave `out` as it is if it holds the requested run. Otherwise start that run there."""
    changes = earlier.differences(request).values() if earlier else ()
    if earlier and not changes:
        return
    if (trained := trained_files(out)) and not overwrite:
        raise ValueError(
            f"{out} holds a different run: {'; '.join(changes)}. Choose another folder, or "
            "replace that run with --overwrite (overwrite=True)."
        )
    if {*map(Path.resolve, trained)} & {*map(Path.resolve, request.start.values())}:
        raise ValueError(f"{out} is the run to start from. Choose another folder.")
    for path in trained:
        path.unlink()
    shutil.rmtree(out / "cache", ignore_errors=True)
    save_json(out / "run.json", request.record)
