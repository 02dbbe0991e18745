"""Reads `nnabla.proto`, which keeps to a small part of the protobuf language.

That is messages, plain, repeated and map fields, and `oneof`, with one declaration on each line.
"""

import re
from pathlib import Path

from google.protobuf import descriptor_pb2

_Field = descriptor_pb2.FieldDescriptorProto
_FIELD = re.compile(r"(repeated )?(?:map<(\w+), (\w+)>|(\w+)) (\w+) = (\d+);")


def _add_field(
    message: descriptor_pb2.DescriptorProto, kind: str, name: str, number: int, repeated: bool
) -> _Field:
    label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
    field = message.field.add(name=name, number=number, label=label)
    if kind.islower():
        field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    else:
        field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
    return field


def _parse_field(message: descriptor_pb2.DescriptorProto, line: str) -> _Field:
    if not (found := _FIELD.fullmatch(line)):
        raise SyntaxError(f"nnabla.proto: cannot read {line!r} in message {message.name}.")
    repeated, key, value, kind, name, number = found.groups()
    if key:  # a map is short for a repeated message of one key and one value
        entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
        entry.options.map_entry = True
        _add_field(entry, key, "key", 1, repeated=False)
        _add_field(entry, value, "value", 2, repeated=False)
        kind = f"{message.name}.{entry.name}"
    return _add_field(message, kind, name, int(number), bool(repeated or key))


def parse(path: Path) -> descriptor_pb2.FileDescriptorProto:
    file = descriptor_pb2.FileDescriptorProto(name=path.name, syntax="proto3")
    in_oneof = False
    for line in path.read_text(encoding="utf-8").splitlines():
        match line.partition("//")[0].split():
            case [] | ["syntax", *_]:
                pass
            case ["message", name, _]:
                message = file.message_type.add(name=name)
            case ["oneof", name, "{"]:
                message.oneof_decl.add(name=name)
                in_oneof = True
            case ["}"]:
                in_oneof = False
            case words:
                field = _parse_field(message, " ".join(words))
                if in_oneof:
                    field.oneof_index = len(message.oneof_decl) - 1
    return file
