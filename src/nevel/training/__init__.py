"""What a program's own training uses: monitors, schedules, checkpoints and a ready-made loop."""

from nevel.training.checkpoints import load_checkpoint, save_checkpoint

__all__ = ["load_checkpoint", "save_checkpoint"]
