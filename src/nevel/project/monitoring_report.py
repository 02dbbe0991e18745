"""`monitoring_report.yml`: the cost and the monitors of each epoch, under its number minus 1."""

from pathlib import Path
from typing import Any

import yaml

from nevel.formats import limits, streams
from nevel.project.errors import ProjectError
from nevel.project.history import Epoch

NAME = "monitoring_report.yml"


def entry_for(epoch: Epoch, with_rates: bool) -> str:
    """The file is these texts, one after another."""
    values: dict[str, Any] = {"cost": epoch.cost, **epoch.scores}
    if with_rates:
        values["learning_rate"] = epoch.rates
    return yaml.safe_dump({epoch.number - 1: values}, sort_keys=False)


def read(path: Path) -> dict[int, dict[str, float]]:
    """The values by epoch, from 1, and then by name. The learning rates are left out."""
    try:
        entries = yaml.safe_load(streams.read_bytes(path, limits.TEXT_BYTES)) or {}
        return {
            int(key) + 1: {str(n): float(v) for n, v in values.items() if not isinstance(v, dict)}
            for key, values in entries.items()
        }
    except (yaml.YAMLError, AttributeError, TypeError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())[:200]
        raise ProjectError(f"{path} is not a list of epochs with their values: {cause}") from None
