"""Communicators, which join the processes that train together. All names make the same kind."""

from nevel.distributed import Communicator
from nevel.distributed import Communicator as Comm
from nevel.distributed import Communicator as DataParallelCommunicator
from nevel.distributed import Communicator as Dist
from nevel.distributed import Communicator as MultiProcessCommunicator
from nevel.distributed import Communicator as MultiProcessDataParalellCommunicator
from nevel.distributed import Communicator as MultiProcessDataParallelCommunicator
