from typer.main import get_command

from sinobench.cli import app


def options(command):
    yield from (each for each in command.params if each.param_type_name == "option")
    for each in getattr(command, "commands", {}).values():
        yield from options(each)


def test_every_option_has_help_and_a_name_for_its_value():
    lacking = [
        o.opts for o in options(get_command(app)) if not (o.help and (o.is_flag or o.metavar))
    ]
    assert lacking == []
