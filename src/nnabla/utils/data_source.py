"""The base class of sources, and those that wrap another."""

from nevel.data import DataSource
from nevel.data.caching import DataSourceWithFileCache, DataSourceWithMemoryCache
from nevel.data.errors import DataSourceWithFileCacheError
from nevel.data.sources import SlicedDataSource
