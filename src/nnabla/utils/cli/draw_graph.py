"""The command `draw_graph`."""

from nevel.cli.functions import add_draw_graph_command, draw_graph_command
