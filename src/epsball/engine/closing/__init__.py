"""From a ledger to verified rows, and from those to an outcome."""
