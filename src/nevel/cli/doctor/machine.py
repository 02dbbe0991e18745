"""The processor, its threads and the kernel cache. Each check imports only what it needs."""

import os
import shlex
from collections.abc import Iterator

from nevel.cli.doctor.finding import Finding

_VECTOR_FEATURES = ("sse4.2", "avx", "avx2", "fma", "avx512f", "neon", "sve")


def chosen_settings() -> Iterator[Finding]:
    chosen = [f"{name}={value}" for name, value in os.environ.items() if name.startswith("NEVEL_")]
    from nevel.base import settings  # which raises for a value that it does not know

    text = shlex.join(sorted(chosen)) or "the defaults"
    if settings.tier is settings.Tier.NATIVE:
        yield Finding("settings", text)
    else:
        yield Finding("settings", text, "note", "For full speed, unset NEVEL_ENGINE.")


def processor() -> Iterator[Finding]:
    from nevel.engine.native import target

    host = target.host()
    features = [name for name in _VECTOR_FEATURES if f"+{name}" in host.features.split(",")]
    yield Finding("CPU", f"{host.cpu}, with {', '.join(features) or 'no vector instructions'}")
    if target.is_supported():
        registers = f"{host.registers} registers of {host.lanes} floats"
        yield Finding("native kernels", f"for {registers} and {host.cache // 1024} KiB of cache")
    else:
        yield Finding("native kernels", f"none, so NumPy computes: {target.obstacle()}", "note")


def threads() -> Iterator[Finding]:
    from nevel.base.cores import usable_cores
    from nevel.base.threads import count as thread_count

    count, cpus = thread_count(), usable_cores()
    text = f"{count}, on {cpus} logical CPU(s)"
    if count > cpus:
        yield Finding("threads", text, "note", f"Set OMP_NUM_THREADS to {cpus} or less.")
    else:
        yield Finding("threads", text)


def kernel_cache() -> Iterator[Finding]:
    from nevel.base import settings
    from nevel.engine.native import cache, target

    if not target.is_supported():
        return
    folder = settings.kernel_cache()
    if folder and cache.is_writable():
        sizes = [cache.size_on_disk(entry) for entry in cache.entries(folder)]
        text = f"{folder}, {len(sizes)} file(s), {sum(sizes) / 2**20:.1f} MiB"
        yield Finding("kernel cache", text)
    else:
        cause = f"{folder} is not a folder that you alone can write to" if folder else "off"
        repair = "Set NEVEL_KERNEL_CACHE to a private folder, or each process compiles anew."
        yield Finding("kernel cache", cause, "note", repair)


def gpus() -> Iterator[Finding]:
    """This one imports PyTorch, if that is installed and the machine has a GPU."""
    from nevel.base import settings
    from nevel.base.lazy import torch
    from nevel.engine.array import devices, nvidia

    names = [
        f"{torch.cuda.get_device_name(int(number))}, for `-C cudnn:{number}`"
        for number in devices.cuda_devices()
    ] + ["Apple's, for `-C mps`"] * devices.mps_device_count()
    if names:
        yield from (Finding("GPU", name) for name in names)
    elif found := nvidia.obstacle():
        yield Finding("GPU", found.cause, "note", found.repair)
    elif settings.require_gpu:
        repair = "Unset NEVEL_REQUIRE_GPU to run programs for a GPU on the CPU."
        yield Finding("GPU", f"none: {nvidia.absence()}", "note", repair)
    else:
        yield Finding("GPU", f"none: {nvidia.absence()}, so programs for one use the CPU")
