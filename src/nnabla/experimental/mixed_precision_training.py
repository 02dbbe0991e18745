"""Training in half precision."""

from nevel.training.loss_scaling import DynamicLossScalingUpdater
