"""The communicator of this process."""

from nevel.distributed import create_communicator, current_communicator, single_or_rankzero
from nevel.distributed.current import process as _process
from nevel.parameters.forwarding import forward as _forward

_forward(__name__, _current_communicator=(_process, "communicator"))
