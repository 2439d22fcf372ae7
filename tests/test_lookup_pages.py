"""docs/python.md and docs/commands.md have every name, argument and flag, and none that is gone."""

import inspect
import re

import pytest
from typer.main import get_command

import pronounlab
from pronounlab.cli import app
from pronounlab.locations import PROJECT

#: Members that only the package itself uses, though their names have no underscore.
INTERNAL = {
    "Pairs.ask",
    "Pairs.choose_hypothesis",
    "Pairs.for_validation",
    "Pairs.index_predictions",
    "Pairs.source_has_answer",
    "Site.check",
    "Site.patched_at",
    "Site.slot",
}
#: The exported names that users do not call.
NOT_CALLED = {"InputError", "Subspace", "WORKFLOW"}
#: The loaders' arguments are explained once, above their sections.
LOADERS_ARGUMENTS = {"study", "model", "corpus", "condition", "templates"}


def read_sections(page):
    """Give the text under each heading that is a name in backticks."""
    text = (PROJECT / "docs" / page).read_text(encoding="utf-8")
    return dict(re.findall(r"(?ms)^### `([^`\n]+)`\n(.*?)(?=^##|\Z)", text))


def list_members():
    """Give each public member of the exported classes, by a name such as Model.score."""
    members = {}
    for name in ("Model", "Pairs", "Site", "Subspace"):
        for member, value in inspect.getmembers(getattr(pronounlab, name)):
            if not member.startswith("_") and f"{name}.{member}" not in INTERNAL:
                members[f"{name}.{member}"] = value
    return members


def list_callables():
    exported = {name: getattr(pronounlab, name) for name in set(pronounlab.__all__) - NOT_CALLED}
    return exported | {name: member for name, member in list_members().items() if callable(member)}


def list_commands(group, words=()):
    commands = {}
    for word, command in group.commands.items():
        if hasattr(command, "commands"):
            commands |= list_commands(command, (*words, word))
        else:
            commands[" ".join([*words, word])] = command
    return commands


def without_spaces(text):
    return "".join(text.split())


def test_the_python_reference_has_a_section_for_each_name_and_method():
    assert set(read_sections("python.md")) == set(list_callables()) | NOT_CALLED


def test_the_python_reference_gives_each_signature_and_explains_each_argument():
    sections = read_sections("python.md")
    for name, function in list_callables().items():
        parameters = inspect.signature(function).parameters
        bare = [one.replace(annotation=one.empty) for one in parameters.values() if one.name != "self"]
        signature = name + str(inspect.Signature(bare)).replace("'", '"')
        _, shown, explanation = sections[name].split("```", maxsplit=2)
        assert without_spaces(shown) == without_spaces(signature)

        unexplained = {one.name for one in bare if f"`{one.name}`" not in explanation}
        is_loader = "study" in parameters
        assert unexplained <= (LOADERS_ARGUMENTS if is_loader else set()), name


def test_the_python_reference_has_each_attribute():
    sections = read_sections("python.md")
    for name, member in list_members().items():
        owner, attribute = name.split(".")
        assert callable(member) or f"`{attribute}`" in sections[owner], name


COMMANDS = list_commands(get_command(app))


def test_the_command_reference_has_a_section_for_each_command():
    assert set(read_sections("commands.md")) == set(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_tables_have_exactly_its_arguments_and_flags(name):
    expected = set()
    for parameter in COMMANDS[name].params:
        if parameter.param_type_name == "option":
            expected |= {*parameter.opts, *parameter.secondary_opts}
        else:
            expected.add((parameter.metavar or parameter.name).upper().removesuffix("..."))

    first_cells = re.findall(r"(?m)^\| (.*?) \|", read_sections("commands.md")[name])
    assert set(re.findall(r"`(.*?)`", " ".join(first_cells))) == expected
