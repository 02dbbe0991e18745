"""nnabla's experimental tools for NVIDIA GPUs."""
