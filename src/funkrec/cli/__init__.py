"""The command line: a thin shell over the library."""

import os
import sys
import warnings

import typer

import funkrec
from funkrec.cli import decompose, evaluate, info, predict, recommend, train
from funkrec.cli.output import note

app = typer.Typer(
    help="Turn ratings into predictions and recommendations. Start with: funkrec demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(train.demo, train.train, train.update, train.prepare),
    *(predict.predict, recommend.recommend, recommend.similar, info.info),
    *(evaluate.evaluate, evaluate.compare, evaluate.tune, decompose.svd),
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _root(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
    if version:
        print(f"funkrec {funkrec.__version__}")
        raise typer.Exit


def run(arguments: list[str]) -> int:
    """Run one command, and return its exit status. A user's mistake becomes one line."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            status = app(arguments or ["--help"], prog_name="funkrec", standalone_mode=False)
        sys.stdout.flush()
        return status or 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return 141
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except (ValueError, TypeError, MemoryError, ImportError) as error:
        problem = str(error) or "out of memory"
    except Exception as error:
        if not hasattr(error, "format_message"):  # what Typer's own usage errors have
            raise
        note(f"error: {error.format_message()} (see --help)")
        return 2
    note(f"error: {problem}")
    return 1


class _WithoutPandas:
    """PyArrow imports pandas wherever it is installed, which takes longer than most commands."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command line does without pandas", name=name)


def main() -> None:
    sys.meta_path.insert(0, _WithoutPandas())
    sys.exit(run(sys.argv[1:]))
