"""The helpers of nnabla's CUDA extension, on PyTorch's CUDA and NVIDIA's own NVML binding."""
