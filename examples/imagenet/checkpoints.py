"""The state of training after an epoch, as two files in a folder."""

from pathlib import Path

import nnabla as nn


def latest(folder: Path) -> int:
    """How many epochs the newest checkpoint has behind it, or 0 if there is none."""
    numbers = (path.stem.removeprefix("weights_") for path in folder.glob("weights_*.h5"))
    return max((int(number) for number in numbers if number.isdecimal()), default=0)


def load(folder: Path, epochs: int, solver=None) -> None:
    nn.load_parameters(str(folder / f"weights_{epochs}.h5"))
    if solver is not None:
        solver.load_states(str(folder / f"solver_{epochs}.h5"))


def save(folder: Path, epochs: int, solver) -> None:
    """The weights go last, so wherever they are found, the solver's state is there too."""
    folder.mkdir(parents=True, exist_ok=True)
    solver.save_states(str(folder / f"solver_{epochs}.h5"))
    nn.save_parameters(str(folder / f"weights_{epochs}.h5"))
    for name in ("weights", "solver"):
        (folder / f"{name}_{epochs - 1}.h5").unlink(missing_ok=True)
