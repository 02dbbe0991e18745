"""Finding a run in its folder again."""

import dataclasses
from pathlib import Path

import yaml

from nevel.base.logger import logger
from nevel.formats.errors import ModelError
from nevel.formats.messages import Message
from nevel.formats.model import Model, read_model
from nevel.project.checkpoint import RunState, epoch_from_attachments
from nevel.project.errors import ProjectError
from nevel.project.folder import RunFolder
from nevel.project.history import Epoch, Goal
from nevel.project.project import Project

_PARTS = ("network", "dataset", "optimizer", "monitor")


def find_run(project: Project, folder: RunFolder, goal: Goal) -> tuple[Project, RunState] | None:
    """`project` with the weights and solver states of the newest checkpoint, and the rest of it."""
    if not (checkpoints := folder.checkpoints()):
        logger.warning("%s holds no checkpoint, so training starts at epoch 1.", folder.path)
        return None
    epoch, path = checkpoints.popitem()
    saved = read_model(path)
    length = project.proto.training_config.iter_per_epoch
    if (state := RunState.from_attachments(saved.attachments, path)) is None:
        logger.warning(
            "%s holds no training state, so the data and the random numbers start over%s.",
            path,
            "" if saved.states else ", and the solvers too",
        )
        state = _from_report(folder.report, RunState(goal, project.seed, epoch, epoch * length))
    elif (former := saved.proto.training_config.iter_per_epoch) != length:
        raise ProjectError(
            f"{path} was trained with {former} iterations in an epoch, and cannot go on with "
            f"{length}. Repeat the flags of that run, or start a new one from it with --param."
        )
    elif changes := _changes(project, goal, saved.proto, state):
        logger.warning("The run in %s had other settings: %s.", path, ", ".join(changes))
    state.goal, state.seed = goal, project.seed

    if not folder.best.exists():
        state.best = None
    elif newer := epoch_from_attachments(read_model(folder.best).attachments, folder.best):
        state.best = newer
    logger.info("Resuming from %s, after iteration %d.", path, state.iterations)
    model = Model(project.model.proto, saved.parameters, saved.states)
    return dataclasses.replace(project, model=model), state


def _changes(project: Project, goal: Goal, former: Message, state: RunState) -> list[str]:
    pairs = {part: (getattr(project.model.proto, part), getattr(former, part)) for part in _PARTS}
    pairs |= {"seed": (project.seed, state.seed), "choice of the best epoch": (goal, state.goal)}
    return [name for name, (now, then) in pairs.items() if now != then]


def _from_report(report: Path, state: RunState) -> RunState:
    """nnabla's checkpoints know neither history nor best error, but its report does."""
    if not report.exists():
        return state
    try:
        entries = yaml.safe_load(report.read_bytes()) or {}
        epochs = [
            Epoch(key + 1, float(values.pop("cost")), {n: float(v) for n, v in values.items()})
            for key, values in sorted(entries.items())
        ]
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{report}: this is no monitoring report. Move it away.") from error
    state.history = [epoch for epoch in epochs if epoch.number <= state.epochs]
    monitored = [epoch for epoch in reversed(epochs) if state.goal.monitor in epoch.scores]
    state.best = min(monitored, key=state.goal.loss, default=None)
    return state
