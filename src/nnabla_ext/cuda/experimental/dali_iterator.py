"""Iterators over NVIDIA DALI's pipelines. Without DALI there is only `enabled`, which is False."""

from nevel.base.logger import logger as _logger

try:
    from nevel.imagenet.dali_iterator import (
        DaliIterator,
        DataIteratorPipeline,
        create_dali_iterator_from_data_iterator,
        feed_ndarray,
    )
except ImportError as _error:
    _logger.error(f"{__name__} needs NVIDIA DALI, which cannot be imported: {_error}")
    enabled = False
else:
    enabled = True
