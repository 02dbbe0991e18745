"""Describes the public interface, and keeps that description in interface.txt.

    python -m tests.released.interface

Headings name modules, classes and commands; those with the same members share their lines. A member
is `name(signature)`, `name` for a value, `name =` for one that can be set, or a flag and its rules.
"""

import argparse
import dataclasses
import enum
import importlib
import inspect
import operator
import re
import sys
from pathlib import Path
from unittest import mock

from tests.released.breaks import breaks

FILE = Path(__file__).with_name("interface.txt")
ROOT = Path(__file__).parents[2]
PROTOCOLS = "array call dlpack enter exit float getattr int iter len next reversed"
SPECIAL = {f"__{name}__" for name in PROTOCOLS.split()} | {
    f"__{side}{name.rstrip('_')}__" for name in operator.__all__ for side in ("", "r")
}


def describe(pinned):
    """Each heading's members. A `nevel` name that is pinned stays, though the manual drop it."""
    found = dict(commands())
    # The GPU packages refuse to be imported on some machines.
    with (
        mock.patch("nevel.engine.array.devices.require_mps"),
        mock.patch("nevel.engine.array.nvidia.require_gpu_or_none"),
    ):
        modules = {name: public_names(importlib.import_module(name)) for name in nnabla_modules()}
    for module, name in [*documented(), *((m, n) for m in pinned for n in pinned[m])]:
        if module.startswith("nevel.") and (home := module_or_none(module)) and hasattr(home, name):
            modules.setdefault(module, set()).add(name)
    for module, names in modules.items():
        found[module] = {}
        for name in names:
            value = getattr(sys.modules[module], name)
            found[module][name] = shape_of(value)
            if inspect.isclass(value) and (members := members_of(value)):
                found[f"{module}.{name}"] = members
    return found


def nnabla_modules():
    for package in "nnabla", "nnabla_ext":
        for file in sorted((ROOT / "src" / package).rglob("*.py")):
            parts = file.relative_to(ROOT / "src").with_suffix("").parts
            if parts[-1] != "__main__":
                yield ".".join(parts).removesuffix(".__init__")


def module_or_none(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        return None


def public_names(module):
    names = {*dir(module), *getattr(module, "__all__", ()), *inspect.get_annotations(module)}
    public = (name for name in names if not name.startswith("_") or name == "__version__")
    return {name for name in public if not inspect.ismodule(getattr(module, name, sys))}


def documented():
    """What a page imports from `nevel`, and what else it quotes of the modules that it names."""
    yield from (("nevel.serving", name) for name in ("load", "Model"))  # behind `nevel.load`
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        text = page.read_text(encoding="utf-8")
        imports = re.findall(r"^ *from (nevel\.[\w.]+) import (\([^)]*\)|[\w, ]+)", text, re.M)
        for module, names in imports:
            yield from ((module, name) for name in re.findall(r"\w+", names))
        if page.name != "architecture.md":  # which names every package
            yield from re.findall(r"`(nevel\.[\w.]+)\.(\w+)", text)
            quoted = set(re.findall(r"`(\w+)[`(]", text))
            for module in re.findall(r"(?:`|from )(nevel\.[\w.]+)(?:`| import)", text):
                exported = getattr(module_or_none(module), "__all__", ())
                yield from ((module, name) for name in quoted.intersection(exported))


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith(("nevel", "nnabla"))


def members_of(cls):
    """Only what our own classes define, as the rest varies with Python and the libraries."""
    members = {}
    for base in filter(is_ours, reversed(cls.__mro__)):
        if dataclasses.is_dataclass(base):
            members |= {each.name: "" for each in dataclasses.fields(base) if each.name[0] != "_"}
        for name, value in vars(base).items():
            if name in SPECIAL and inspect.isfunction(value) and is_ours(value):
                members[name] = "(...)"
            elif isinstance(value, property) and name[0] != "_":
                members[name] = " =" if value.fset else ""
            elif inspect.ismemberdescriptor(value) and name[0] != "_":
                members[name] = " ="
            elif name[0] != "_":
                members[name] = shape_of(getattr(cls, name), skip=int(inspect.isfunction(value)))
    return members


def shape_of(value, skip=0):
    if not callable(value):
        return ""
    if not is_ours(value) or isinstance(value, enum.EnumType) or inherits_constructor(value):
        return "(...)"
    parameters = list(inspect.signature(value).parameters.values())
    if skip and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL:
        del parameters[0]
    bare = [each.replace(annotation=each.empty, default=default_of(each)) for each in parameters]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=...")


def inherits_constructor(value):
    """Whether it is a class of ours that is made as one of Python's or a library's is."""
    if not inspect.isclass(value):
        return False
    maker = next(base for base in value.__mro__ if {"__init__", "__new__"} & set(vars(base)))
    return maker is not object and not is_ours(maker)


def default_of(parameter):
    value = parameter.default
    return value if value is parameter.empty or is_literal(value) else ...


def is_literal(value):
    if type(value) in (list, tuple):
        return all(map(is_literal, value))
    return value is None or type(value) in (bool, int, float, str)


def commands():
    from nevel.cli import app

    parsers = {"nevel": app._parser()}
    for action in app._parser()._actions:
        if isinstance(action, argparse._SubParsersAction):
            parsers |= {f"nevel {name}": parser for name, parser in action.choices.items()}
    for title, parser in parsers.items():
        actions = [a for a in parser._actions if not isinstance(a, argparse._HelpAction)]
        positional = (action for action in actions if not action.option_strings)
        flags = {f"#{place}": rules_of(action) for place, action in enumerate(positional, 1)}
        yield title, flags | {flag: rules_of(a) for a in actions for flag in a.option_strings}


def rules_of(action):
    # Python 3.12 changed `required` for a positional argument that may be left out.
    required = action.required if action.option_strings else action.nargs not in ("?", "*")
    rules = {"takes": 1 if action.nargs is None else action.nargs}
    if required:
        rules["required"] = True
    if action.choices:
        rules["choices"] = sorted(map(str, action.choices))
    if action.nargs != 0 and action.default is not None and is_literal(action.default):
        rules["default"] = action.default
    return " " + ", ".join(f"{name}={value!r}" for name, value in rules.items())


def as_text(interface):
    blocks = {}
    for heading, members in sorted(interface.items()):
        lines = "".join(f"  {name}{shape}\n" for name, shape in sorted(members.items()))
        blocks.setdefault(lines, []).append(f"{heading}:\n")
    return "\n".join("".join(headings) + lines for lines, headings in blocks.items())


def from_text(text):
    interface = {}
    for block in text.split("\n\n"):
        members = dict(re.findall(r"^  ([^ (\n]+)(.*)", block, re.M))
        interface |= dict.fromkeys(re.findall(r"^(\S.*):$", block, re.M), members)
    return interface


def main():
    parser = argparse.ArgumentParser(description="Add today's names to interface.txt.")
    parser.add_argument("--check", action="store_true", help="only look for breaks")
    parser.add_argument("--accept-breaks", action="store_true", help="write it despite them")
    arguments = parser.parse_args()
    pinned = from_text(FILE.read_text(encoding="utf-8"))
    current = describe(pinned)
    found = "\n".join(breaks(pinned, current))
    if found and not arguments.accept_breaks:
        sys.exit(found)
    if not arguments.check:
        FILE.write_text(as_text(current), encoding="utf-8")


if __name__ == "__main__":
    main()
