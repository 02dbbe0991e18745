"""nnabla's `F`: every op as a function and in class form. Importing it installs the operators."""

from nevel.functions import (
    attention,
    bases,
    classes,
    manipulation,
    normalization,
    operators,
    products,
    quantization,
    ranges,
    reductions,
    signals,
)
from nevel.functions.attention import *  # noqa: F403
from nevel.functions.bases import *  # noqa: F403
from nevel.functions.classes import *  # noqa: F403
from nevel.functions.manipulation import *  # noqa: F403
from nevel.functions.normalization import *  # noqa: F403
from nevel.functions.products import *  # noqa: F403
from nevel.functions.quantization import *  # noqa: F403
from nevel.functions.ranges import *  # noqa: F403
from nevel.functions.reductions import *  # noqa: F403
from nevel.functions.signals import *  # noqa: F403

__all__ = sorted(
    {
        *attention.__all__,
        *bases.__all__,
        *classes.__all__,
        *manipulation.__all__,
        *normalization.__all__,
        *products.__all__,
        *quantization.__all__,
        *ranges.__all__,
        *reductions.__all__,
        *signals.__all__,
    }
)

operators.install()
