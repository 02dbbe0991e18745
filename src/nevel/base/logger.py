"""The logger, under the name that nnabla programs configure."""

import logging
import os

from nevel.base.config import setting

_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")


def _level(name: str) -> int:
    if name.upper() not in _LEVELS:
        raise ValueError(f"it must be one of {', '.join(_LEVELS)}")
    return int(getattr(logging, name.upper()))


def _file(name: str) -> logging.Handler | None:
    try:
        return logging.FileHandler(os.path.expanduser(name), encoding="utf-8") if name else None
    except OSError as error:
        raise ValueError(f"that file cannot be written ({error.strerror})") from error


def configure(logger: logging.Logger) -> None:
    """Send the records of `logger` to the console, and to a file if the settings name one."""
    console, level = logging.StreamHandler(), setting("LOG", "log_console_level", _level)
    console.setFormatter(setting("LOG", "log_console_format", logging.Formatter))
    logger.addHandler(console)
    if file := setting("LOG", "log_file_name", _file):
        file.setFormatter(setting("LOG", "log_file_format", logging.Formatter))
        file.setLevel(setting("LOG", "log_file_level", _level))
        logger.addHandler(file)
        console.setLevel(level)  # only here: otherwise it follows the program's `setLevel`
        level = min(level, file.level)
    logger.setLevel(level)


log_console_level = setting("LOG", "log_console_level", _level)
log_console_format = setting("LOG", "log_console_format", str)

logger = logging.getLogger("nnabla")
if not logger.handlers:
    configure(logger)
