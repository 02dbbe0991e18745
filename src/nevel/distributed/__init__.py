"""Training on many processes: launchers, collectives, and ranks that lag."""

from nevel.distributed.communicator import Communicator
from nevel.distributed.current import create_communicator, current_communicator, single_or_rankzero
from nevel.distributed.errors import DistributedError
from nevel.distributed.stragglers import NodeTimeInfoCollector

__all__ = [
    "Communicator",
    "DistributedError",
    "NodeTimeInfoCollector",
    "create_communicator",
    "current_communicator",
    "single_or_rankzero",
]
