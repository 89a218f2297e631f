"""`paths`."""

import click

from ..c_library import get_dpi_package, get_include, get_sources


@click.command()
@click.argument("what", type=click.Choice(["include", "sources", "dpi"], case_sensitive=False))
def paths(what: str) -> None:
    """Print where the C library's header folder, its sources or its SystemVerilog package are."""
    found = {"include": [get_include()], "sources": get_sources(), "dpi": [get_dpi_package()]}
    click.echo("\n".join(found[what]))
