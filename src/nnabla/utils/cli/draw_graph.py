"""The command `draw_graph`."""

from nevel.cli.calls import add_draw_graph_command, draw_graph_command
