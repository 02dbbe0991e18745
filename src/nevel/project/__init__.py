"""A project's optimizers, monitors and executors, and the two ways to run them."""

from nevel.project.errors import DivergenceError, ProjectError
from nevel.project.evaluation import evaluate
from nevel.project.history import Goal
from nevel.project.overrides import Overrides
from nevel.project.project import Project
from nevel.project.training import train

__all__ = ["DivergenceError", "Goal", "Overrides", "Project", "ProjectError", "evaluate", "train"]
