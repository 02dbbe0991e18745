"""Importing this fails if Sony's files are among ours.

Python prefers their compiled modules to ours of the same names, and the mixture would crash.
"""

from nevel.base.overwriting import complaint

if message := complaint():
    raise ImportError(message)
