"""Image files and arrays. Back ends only decode, encode and resample; the rules are shared."""

from nevel.media.errors import ImageError
from nevel.media.images.contract import FORMATS, MAX_PIXELS
from nevel.media.images.reading import imread, read_image
from nevel.media.images.resizing import imresize
from nevel.media.images.writing import imsave, write_image

__all__ = [
    "FORMATS",
    "MAX_PIXELS",
    "ImageError",
    "imread",
    "imresize",
    "imsave",
    "read_image",
    "write_image",
]
