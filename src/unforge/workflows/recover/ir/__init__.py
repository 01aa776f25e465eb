"""The form that a function takes between machine code and C."""

from unforge.workflows.recover.ir import arithmetic, conditions, widths

__all__ = ["arithmetic", "conditions", "widths"]  # importing them registers their rules
