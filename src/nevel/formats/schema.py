"""The message classes of `nnabla.proto`: `schema.NNablaProtoBuf`, `schema.Network` and the rest.

Code that protoc generates is tied to a range of protobuf releases, and registers its names in a
pool shared by the whole process, where ours (`Shape`, `Variable`) have no package to keep them
apart. So the file is read into a pool of its own, when a program first needs a message.
"""

import threading
from pathlib import Path
from typing import Any

_reading = threading.Lock()
"""Messages of two pools do not mix, so two threads must not each make one."""


def __getattr__(name: str) -> Any:
    if name.startswith("_") and name != "__all__":  # the import system probes for `__path__`
        raise AttributeError(name)
    from google.protobuf import descriptor_pool, message_factory

    from nevel.formats.schema_parser import parse

    known = globals()
    with _reading:
        if "DESCRIPTOR" not in known:
            file = parse(Path(__file__).with_name("nnabla.proto")).SerializeToString()
            known["DESCRIPTOR"] = descriptor_pool.DescriptorPool().AddSerializedFile(file)
            known["__all__"] = ["DESCRIPTOR", *known["DESCRIPTOR"].message_types_by_name]
        if message := known["DESCRIPTOR"].message_types_by_name.get(name):
            known[name] = message_factory.GetMessageClass(message)
            known[name].__module__ = __name__  # where pickle looks for it
    if name not in known:
        raise AttributeError(f"nnabla.proto has no message {name!r}")
    return known[name]
