"""Reading a project, with its networks, optimizers, monitors and executors."""

from nevel.project.loading.datasets import Dataset as _create_dataset
from nevel.project.loading.info import base_load, link_components, load
from nevel.project.loading.users import restore_optimizer_state
