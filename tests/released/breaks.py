"""The ways in which a new interface can fail a program that was written for the pinned one."""

import ast
import itertools


def breaks(pinned, current):
    for heading, members in pinned.items():
        if heading not in current:
            yield f"{heading} is gone"
            continue
        is_command, now = heading.split()[0] == "nevel", current[heading]
        for name, old in members.items():
            if name not in now:
                yield f"{heading}: {name} is gone"
            elif old != now[name] and not (flag_fits if is_command else fits)(old, now[name]):
                yield f"{heading}: {name}{old} has become {name}{now[name]}"
        for name in now.keys() - members.keys() if is_command else ():
            if rules(now[name]).get("required"):
                yield f"{heading}: {name} is new, and required"


def rules(text):
    call = ast.parse(f"flag({text})", mode="eval").body
    return {each.arg: ast.literal_eval(each.value) for each in call.keywords}


def flag_fits(old, new):
    old, new = rules(old), rules(new)
    wider = {1: ["?", "+", "*"], "?": ["*"], "+": ["*"]}.get(old["takes"], [])
    return (
        new["takes"] in [old["takes"], *wider]
        and new.get("required", False) <= old.get("required", False)
        and ("default" not in old or new.get("default") == old["default"])
        and ("choices" not in new or set(old.get("choices", [None])) <= set(new["choices"]))
    )


def fits(old, new):
    if not (old.startswith("(") and new.startswith("(")):
        return (old, new) == ("", " =")
    return old == "(...)" or (new != "(...)" and takes_same_calls(Signature(old), Signature(new)))


class Signature:
    def __init__(self, text):
        parts = ast.parse(f"def f{text}: pass").body[0].args
        self.positional = [each.arg for each in parts.posonlyargs + parts.args]
        self.keywords = {each.arg for each in parts.args + parts.kwonlyargs}
        self.more_positional, self.more_keywords = bool(parts.vararg), bool(parts.kwarg)
        pairs = itertools.chain(
            zip(self.positional[::-1], parts.defaults[::-1], strict=False),
            zip((each.arg for each in parts.kwonlyargs), parts.kw_defaults, strict=True),
        )
        self.defaults = {name: ast.unparse(value) for name, value in pairs if value}


def takes_same_calls(old, new):
    if len(new.positional) < len(old.positional) or not old.keywords <= new.keywords:
        return False
    if old.more_positional and (not new.more_positional or new.positional[len(old.positional) :]):
        return False
    successors = {name: name for name in old.keywords}
    for before, after in zip(old.positional, new.positional, strict=False):
        if successors.setdefault(before, after) != after:
            return False
    added = {*new.positional, *new.keywords} - set(successors.values())
    return (
        old.more_keywords <= new.more_keywords
        and added <= new.defaults.keys()
        and all(new.defaults.get(successors[name]) == value for name, value in old.defaults.items())
    )
