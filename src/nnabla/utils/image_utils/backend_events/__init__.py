from nnabla.utils.image_utils.backend_events import common

__all__ = ["common"]
