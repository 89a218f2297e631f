"""The fp8ref command. It parses and prints; the work is done by library calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from .. import __version__

# Each command's module and summary. A module loads only when its command runs.
COMMANDS = {
    "formats": ("describe", "List the formats, or show one format's limits and table."),
    "explain": ("describe", "Show a value's or a code's fields, neighbours and roundings."),
    "selftest": ("selftest", "Check this build, on this CPU, against the exact oracle."),
    "vectors": ("vectors", "Write golden vectors."),
    "check": ("check", "Check a simulator's dump, and explain any failures."),
    "testbench": ("vectors", "Write a self-checking Verilog testbench."),
    "conform": ("conform", "Run the conformance suite on a library or a function."),
    "quantize": ("models", "Quantise a safetensors file or a model folder."),
    "dequantize": ("models", "Turn a quantised checkpoint back into plain weights."),
    "inspect": ("models", "Compare schemes on a model's weights."),
    "paths": ("paths", "Print where the C library's files are."),
}


class UnusableInput(click.ClickException):
    exit_code = 2


@contextmanager
def _errors_as_messages() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise UnusableInput(f"{place}{error.strerror or error}") from error
    except MemoryError as error:
        raise UnusableInput(f"out of memory. {error}".strip()) from error
    except (ImportError, TypeError, ValueError) as error:
        raise UnusableInput(str(error)) from error


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        return getattr(import_module(f".{COMMANDS[cmd_name][0]}", __name__), cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        with _errors_as_messages():
            return super().invoke(ctx)


def _print_version(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        with _errors_as_messages():
            from ..targets import active_target, targets
        click.echo(f"fp8ref {__version__}, target {active_target()} (of {', '.join(targets())})")
        ctx.exit()


@click.group(
    cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.option(
    "--version",
    is_flag=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version and the active instruction set.",
)
def main() -> None:
    """The bit-exact reference codec for 8-bit and configurable minifloat formats.

    Exit status: 0 pass, 1 mismatches, 2 unusable input.
    """
