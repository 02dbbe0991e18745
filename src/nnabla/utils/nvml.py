"""The load and memory of NVIDIA GPUs. It needs the extra `nvml`."""

from nevel.compat.cuda.nvml import __getattr__, nvmlDeviceGetName, nvmlInit
