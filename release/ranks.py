"""Sum an array over two processes, with an installed nevel and PyTorch.

check_installs.py starts this with torchrun.
"""

import numpy as np

import nnabla as nn
import nnabla.communicators as C

communicator = C.MultiProcessCommunicator(nn.get_current_context())
communicator.init()
array = nn.NdArray.from_numpy_array(np.float32([1, 2]) * 10**communicator.rank)
communicator.all_reduce([array])
assert array.data.tolist() == [11, 22], array.data
