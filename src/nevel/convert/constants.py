"""Computing ahead of time what depends on parameters alone."""

from collections.abc import Container, Hashable

from nevel.convert.editing import Editor
from nevel.formats.messages import Message, encode_binary
from nevel.graph import forward_all


def fold_constants(editor: Editor, among: Container[str] | None = None) -> None:
    """Replace each such result, or those named in `among`, by a parameter. Equal ones share it."""
    recipes: dict[Hashable, str] = {}
    first: dict[str, str] = {}  # for each constant result, the first one that is made the same way
    rest = []
    for function in editor.functions:
        wanted = among is None or function.output[0] in among
        known = all(name in first or editor.constant(name) is not None for name in function.input)
        if not (wanted and known and _is_worth_keeping(editor, function)):
            rest.append(function)
            continue
        member = function.WhichOneof("parameter")
        arguments = encode_binary(getattr(function, member)) if member else b""
        inputs = tuple(first.get(name, name) for name in function.input)
        for place, name in enumerate(function.output):
            first[name] = recipes.setdefault((function.type, arguments, inputs, place), name)

    read = dict.fromkeys(first[name] for each in rest for name in each.input if name in first)
    if not read:
        return
    forward_all([editor.variables[name] for name in read])
    stored = {
        name: editor.add_parameter(f"{name}-folded", editor.variables[name].d) for name in read
    }
    for function in rest:
        function.input[:] = [stored[first[n]] if n in first else n for n in function.input]
    editor.settle()


def _is_worth_keeping(editor: Editor, function: Message) -> bool:
    """Whether the result is the same at every run, and no larger than what it is made from."""
    node = editor.node(function)
    if node.op.has_draw or node.op.effects or node.op.preparations:
        return False
    if (editor.outputs | editor.fed).intersection(function.output):
        return False
    if "shape" in node.arguments and function.type != "Reshape":  # it may hold the batch size
        return False
    return sum(each.size for each in node.outputs) <= sum(each.size for each in node.inputs)
