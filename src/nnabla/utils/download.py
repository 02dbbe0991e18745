"""Fetching a file once."""

from nevel.data.download import download, get_data_home
