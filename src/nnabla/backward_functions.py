"""The rules that `nn.grad` follows."""

from nevel.functions.backward_rules import register, registry, show_registry
