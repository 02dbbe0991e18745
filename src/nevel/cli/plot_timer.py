"""Plot the times that a MonitorTimeElapsed has written."""

import argparse

from nevel.cli import plotting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    plotting.add_arguments(parser, "timer")
    add = parser.add_argument
    add("-e", "--elapsed", action="store_true", help="plot the time in all, not that of each lap")
    add("-u", "--time-unit", choices=["s", "m", "h", "d"], default="s", help="seconds by default")


def run(arguments: argparse.Namespace) -> None:
    from nevel.training.plots import plot_time_elapsed

    elapsed, unit = arguments.elapsed, arguments.time_unit
    ylabel = f"{'Time in all' if elapsed else 'Time of a lap'} [{unit}]"
    plotting.draw(arguments, lambda file: plot_time_elapsed(file, elapsed, unit), ylabel)
