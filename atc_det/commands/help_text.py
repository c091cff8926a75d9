"""Plain help text with the options in groups. typer has groups only in its boxed help, which cuts long names short."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand, TyperGroup

_GENERAL = [
    ("--help", "Show this message. After a command, show its options."),
    ("--version", "Show the version."),
    ("--show-completion [SHELL]", "Print the completion script for bash, zsh, fish or powershell."),
    ("--install-completion [SHELL]", "Add that script to the shell's start-up files."),
]


class GroupedCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_groups(self.get_params(ctx), ctx, formatter)


class Program(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """ATC has no commands, so its users look for the compile options here."""
        self.format_commands(ctx, formatter)
        with formatter.section("Options"):
            formatter.write_dl(_GENERAL)
        _write_groups(self.commands["compile"].params, ctx, formatter)


def _write_groups(parameters: list[Any], context: Any, formatter: Any) -> None:
    from atc_det.options.fields import Group

    groups = defaultdict[str, list[Any]](list, Arguments=[], Options=[])
    for parameter in parameters:
        if parameter.get_help_record(context):
            heading = "Arguments" if parameter.param_type_name == "argument" else "Options"
            groups[parameter.rich_help_panel or heading].append(parameter)
    for heading, members in groups.items():
        if members:
            with formatter.section(heading):
                if heading == Group.NO_EFFECT:
                    formatter.write_text(", ".join(member.opts[0] for member in members))
                else:
                    formatter.write_dl([_row(member, context) for member in members])


def _row(parameter: Any, context: Any) -> tuple[str, str]:
    """typer would follow an argument's name with its Python type, as in <list[str]>."""
    name, text = parameter.get_help_record(context)
    return name.partition(" <")[0] if parameter.param_type_name == "argument" else name, text
