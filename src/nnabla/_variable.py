"""Variables."""

from nevel.array import Context
from nevel.graph import Variable
from nevel.graph.hooks import CommunicatorBackwardCallback
