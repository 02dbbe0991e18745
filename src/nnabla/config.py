"""The settings."""

from nevel.base.config import nnabla_config
