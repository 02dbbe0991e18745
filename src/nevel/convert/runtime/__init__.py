"""Models for Sony's C runtime, which microcontrollers run: as an .nnb file, or as C source.

Both start from a `program`: the steps of one executor, at one batch size, as the runtime wants
them. `buffers` lets its results share memory, and `support` knows what the runtime computes.
"""
