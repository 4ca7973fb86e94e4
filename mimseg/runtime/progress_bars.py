"""Progress bars on stderr, where that is a terminal or a notebook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(description: str, total: int, show: bool = True) -> Iterator[Callable[..., None]]:
    """Show a bar if `show`, and yield ``advance(steps=1, note="")``, which any thread may call."""
    if not show:
        yield lambda steps=1, note="": None
        return
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    note_column = TextColumn("{task.fields[note]}", markup=False)
    columns = (*Progress.get_default_columns(), note_column)
    console = Console(stderr=True)
    hidden = not (console.is_terminal or console.is_jupyter)
    with Progress(*columns, console=console, redirect_stdout=False, disable=hidden) as bar:
        task = bar.add_task(f"{description:<14}", total=total, note="")
        yield lambda steps=1, note="": bar.update(task, advance=steps, note=note)
