"""The YAML file that gives each variable a number type, and each function an implementation."""

import dataclasses
from pathlib import Path
from typing import Any, Self

import yaml

from nevel.base.errors import listing
from nevel.base.logger import logger
from nevel.convert.errors import ConversionError
from nevel.convert.runtime.numbers import NumberType
from nevel.convert.runtime.program import Program
from nevel.convert.texts import read_yaml


@dataclasses.dataclass
class Settings:
    default: NumberType = dataclasses.field(default_factory=NumberType)
    types: dict[str, NumberType] = dataclasses.field(default_factory=dict)
    implementations: dict[str, int] = dataclasses.field(default_factory=dict)
    """Numbers that the runtime passes to a program's own callbacks."""

    @classmethod
    def read(cls, path: Path | None, default_type: str | None) -> Self:
        settings = cls(NumberType.parse(default_type or "FLOAT32", "The default type"))
        if path is None:
            return settings
        if not (sections := _mapping(read_yaml(path), str(path))):
            raise ConversionError(f"{path}: the file is empty.")
        if unknown := [name for name in sections if name not in ("functions", "variables")]:
            raise ConversionError(
                f"{path}: the sections are `functions` and `variables`, not {listing(unknown)}."
            )
        for name, text in _mapping(sections.get("variables"), f"{path}: `variables`").items():
            settings.types[name] = NumberType.parse(text, f"{path}: the type of {name!r}")
        for name, entry in _mapping(sections.get("functions"), f"{path}: `functions`").items():
            number = _mapping(entry, f"{path}: the function {name!r}").get("implement")
            if not (isinstance(number, str) and number.isdecimal() and float(number) < 2**16):
                raise ConversionError(
                    f"{path}: the function {name!r} needs an `implement` from 0 to 65535."
                )
            settings.implementations[name] = int(number)
        return settings

    def warn_of_strangers(self, program: Program) -> None:
        strangers = [
            *sorted(set(self.types).difference(each.name for each in program.values)),
            *sorted(set(self.implementations).difference(each.name for each in program.steps)),
        ]
        if strangers:
            logger.warning(
                "The settings name %s, which %r lacks.", listing(strangers), program.name
            )

    def template(self, program: Program) -> bytes:
        """A file to edit, which lists everything in `program`."""
        sections = {
            "functions": {each.name: {"implement": 0} for each in program.steps},
            "variables": {each.name: str(self.default) for each in program.values},
        }
        return yaml.safe_dump(sections, sort_keys=False).encode()


def _mapping(node: Any, place: str) -> dict[str, Any]:
    if node and not isinstance(node, dict):
        raise ConversionError(f"{place} must hold lines of the form `name: value`.")
    return node or {}
