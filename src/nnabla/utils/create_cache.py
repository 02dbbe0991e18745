"""Writing cache folders."""

from nevel.data import CreateCache
