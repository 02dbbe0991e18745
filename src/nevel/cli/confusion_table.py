"""A confusion matrix, as a table on stdout."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from nevel.project.confusion import Confusion

_MOST_CLASSES_SHOWN = 12


def print_confusion(confusion: Confusion) -> None:
    """The accuracy and, if it fits a terminal, the matrix."""
    console = Console(highlight=False, markup=False, emoji=False)
    if confusion.classes <= _MOST_CLASSES_SHOWN:
        table = Table(f"{confusion.label} \\ {confusion.output}", box=box.SIMPLE_HEAD)
        for name in confusion.class_names:
            table.add_column(name, justify="right", overflow="fold")
        for label, counts in enumerate(confusion.counts()):
            styles = ["red" if count else "dim" for count in counts]
            styles[label] = "green"
            table.add_row(confusion.class_names[label], *map(Text, map(str, counts), styles))
        console.print(table)
    console.out(f"Accuracy of {confusion.output} against {confusion.label}: {confusion.summary}")
