"""The logger."""

from nevel.base.logger import log_console_format, log_console_level, logger
