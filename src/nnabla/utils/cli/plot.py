"""The commands `plot_series` and `plot_timer`."""

from nevel.cli.calls import (
    add_plot_series_command,
    add_plot_timer_command,
    plot_series_command,
    plot_timer_command,
)
