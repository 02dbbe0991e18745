"""The decorator with which nnabla gives its own functions and solvers their context."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from nevel.graph import modes


def function_api(func: Callable[..., Any]) -> Callable[..., Any]:
    """Turn `func(ctx, ...)` into a function of the rest, which passes it the current context."""

    @functools.wraps(func)
    def in_context(*args: Any, **kwargs: Any) -> Any:
        return func(modes.current.context, *args, **kwargs)

    signature = inspect.signature(func)
    rest = list(signature.parameters.values())[1:]
    vars(in_context)["__signature__"] = signature.replace(parameters=rest)
    return in_context


solver_api = function_api
