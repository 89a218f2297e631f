"""The fp8ref command. It parses and prints; the work is done by library calls."""

from typing import Any

import click

from .. import __version__
from ..targets import active_target, targets
from .describe import explain, formats
from .selftest import selftest
from .vectors import vectors


class UnusableInput(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise UnusableInput(f"{place}{error.strerror or error}") from error
        except (TypeError, ValueError) as error:
            raise UnusableInput(str(error)) from error


@click.group(
    cls=Commands,
    commands=[formats, explain, selftest, vectors],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(
    __version__, message=f"fp8ref %(version)s, target {active_target()} (of {', '.join(targets())})"
)
def main() -> None:
    """The bit-exact reference codec for 8-bit and configurable minifloat formats.

    Exit status: 0 pass, 1 mismatches, 2 unusable input.
    """
