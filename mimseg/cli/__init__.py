"""The ``mimseg`` command. Modules here import the library late, so that ``--help`` is quick."""


def main() -> None:
    """Run the command line."""
    from ._app import app
    from ._run import run

    run(app)
