"""Images and sounds, as arrays."""

from nevel.media.audio import auread, auresize, ausave
from nevel.media.images import imread, imresize, imsave

__all__ = ["auread", "auresize", "ausave", "imread", "imresize", "imsave"]
