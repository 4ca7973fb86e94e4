"""Running a command line so that a user's mistake ends in a message, not a traceback."""

import atexit
import gc
import os
import signal
import sys
import warnings
from collections.abc import Callable


def run(app: Callable[[], object]) -> None:
    """Call a Typer app. Set ``MIMSEG_TRACEBACK=1`` to see where an error came from."""
    # Treat SIGTERM like Ctrl-C, so that temporary files are removed on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    atexit.register(_skip_collection)
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")  # it remarks on every TIFF tag that it skips
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        warnings.filterwarnings("ignore", "Image size")  # Pillow warns at half of our limit
        try:
            app()
        except KeyboardInterrupt:
            sys.exit(130)
        except (ValueError, OSError, ImportError, MemoryError) as error:
            if os.environ.get("MIMSEG_TRACEBACK"):
                raise
            say(f"Error: {_describe(error)}")
            sys.exit(1)


def _skip_collection() -> None:
    """Spare Python a fifth of a second of collecting its libraries' objects on exit."""
    if "triton" not in sys.modules:  # which torch may import, and which would report pages of leaks
        gc.freeze()


def say(message: str) -> None:
    """Print to stderr, replacing the control characters that a file or class name may hold."""
    print("".join(c if c.isprintable() or c == "\n" else "?" for c in message), file=sys.stderr)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return f"out of memory. {error}" if isinstance(error, MemoryError) else str(error)
