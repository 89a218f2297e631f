"""Commands whose help comes in sections, and which take TestFloat's spellings."""

import re

import click

from .options import CASE_KEYWORDS, MODE_KEYWORDS, OPERATION_KEYWORDS

_SECTIONS = {
    "Cases": CASE_KEYWORDS,
    "Mode": (*MODE_KEYWORDS, "saturate_propagate"),
    "Particular operations": OPERATION_KEYWORDS,
}
_TESTFLOAT = {
    "-rnear_even": "--rounding=nearest_even",
    "-rnear_maxMag": "--rounding=nearest_away",
    "-rminMag": "--rounding=toward_zero",
    "-rmin": "--rounding=toward_negative",
    "-rmax": "--rounding=toward_positive",
    "-rodd": "--rounding=to_odd",
    "-tininessbefore": "--tininess=before",
    "-tininessafter": "--tininess=after",
    "-checkNaNs": "--check-nans",
    "-checkAll": "--check-nans",
    **{f"-{name}": f"--{name}" for name in ("level", "seed", "errors")},
}


class SectionedCommand(click.Command):
    """Its own options come first, and those that it shares with others after them."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        title_of = {name: title for title, names in _SECTIONS.items() for name in names}
        sections: dict[str, list[tuple[str, str]]] = {t: [] for t in ("Options", *_SECTIONS)}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                sections[title_of.get(option.name or "", "Options")].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=24)


class TestFloatCommand(SectionedCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own = {name for option in self.params for name in option.opts}
        for word in args:
            known = _TESTFLOAT.get(word, "").partition("=")[0] in own
            if not known and re.fullmatch(
                r"-(exact|notexact|forever|prefix|check\w+|errors|level|seed|r\w\w+)", word
            ):
                raise click.UsageError(f"this command does not take TestFloat's {word}", ctx)
        return super().parse_args(ctx, [_TESTFLOAT.get(word, word) for word in args])
