"""Plot the values that a MonitorSeries has written."""

import argparse

from nevel.cli import plotting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    plotting.add_arguments(parser, "series")


def run(arguments: argparse.Namespace) -> None:
    from nevel.training.plots import plot_series

    plotting.draw(arguments, plot_series)
