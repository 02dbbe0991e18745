"""Sound files and arrays of (samples, channels)."""

from nevel.media.audio.contract import MAX_VALUES
from nevel.media.audio.resizing import auresize, minmax_auto_scale
from nevel.media.audio.storing import auread, ausave
from nevel.media.errors import AudioError

__all__ = ["MAX_VALUES", "AudioError", "auread", "auresize", "ausave", "minmax_auto_scale"]
