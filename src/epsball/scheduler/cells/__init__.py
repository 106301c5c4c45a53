"""The audit of tables and of estimators, column by column."""

from epsball.scheduler.cells.audit import CellAudit

__all__ = ["CellAudit"]
