"""The state of training after an epoch, as two files in a folder."""

from pathlib import Path

import nnabla as nn


def latest(folder: Path) -> int:
    """How many epochs the newest checkpoint has behind it, or 0 if there is none."""
    numbers = (path.stem.removeprefix("weights_") for path in folder.glob("weights_*.h5"))
    return max((int(number) for number in numbers if number.isdecimal()), default=0)


def load(folder: Path, epochs: int, solver=None) -> None:
    """Fill in the model that has been built. A checkpoint of another model would fill a part."""
    weights = folder / f"weights_{epochs}.h5"
    with nn.parameter_scope("", {}):
        nn.load_parameters(str(weights))
        saved = _shapes()
    if saved != _shapes():
        raise SystemExit(
            f"{weights} is of another model. Pass the --depth, --width, --num-classes and layouts "
            "that it was trained with, or another folder for --checkpoints."
        )
    nn.load_parameters(str(weights))
    if solver is not None:
        solver.load_states(str(folder / f"solver_{epochs}.h5"))


def save(folder: Path, epochs: int, solver) -> None:
    """The weights go last, so wherever they are found, the solver's state is there too."""
    folder.mkdir(parents=True, exist_ok=True)
    solver.save_states(str(folder / f"solver_{epochs}.h5"))
    nn.save_parameters(str(folder / f"weights_{epochs}.h5"))
    for name in ("weights", "solver"):
        (folder / f"{name}_{epochs - 1}.h5").unlink(missing_ok=True)


def _shapes() -> dict[str, tuple[int, ...]]:
    return {name: p.shape for name, p in nn.get_parameters(grad_only=False).items()}
