"""Loading the files that a dataset names."""

from nevel.data.download import download, get_data_home
from nevel.data.loaders import LOADERS as _load_functions
from nevel.data.loaders import (
    load,
    load_audio,
    load_audio_pydub,
    load_csv,
    load_image,
    load_image_imread,
    load_npy,
    load_wav,
)
from nevel.data.readers import FileReader, ResourceFileReader, get_file_extension

pydub_available = True  # programs ask this before `load_audio_pydub`, which needs no pydub here
