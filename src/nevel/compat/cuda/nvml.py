"""NVIDIA's binding of NVML, with the two functions whose form differs in nnabla."""

from typing import Any

from nevel.base.extras import import_extra


def __getattr__(name: str) -> Any:
    if not name.lower().startswith(("nvml", "c_nvml")):
        raise AttributeError(f"NVML has nothing called {name!r}.")
    return getattr(_binding(), name)


def nvmlInit(flags: int = 0) -> None:
    _binding().nvmlInitWithFlags(flags)


def nvmlDeviceGetName(handle: Any) -> bytes:
    return _binding().nvmlDeviceGetName(handle).encode()


def _binding() -> Any:
    return import_extra("pynvml", "nvml")
