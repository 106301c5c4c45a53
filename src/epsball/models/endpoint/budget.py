"""Every row is paid for before it is sent: by its input, and out of the job's total."""

import numpy as np

from epsball.core.errors import Incomplete
from epsball.core.model import Tab


class Budget:
    def __init__(self, total: int) -> None:
        self.total = total
        self.sent = 0

    def pay(self, tab: Tab, rows: np.ndarray, size: int | None, after_fault: bool) -> np.ndarray:
        """The rows to send now, repeated to fill a request of fixed `size`.

        A search does without rows that their inputs cannot afford. After a fault one is sent even so:
        otherwise a dead server would use up every limit, and the model would pass for robust.
        """
        left, paid = tab.left.copy(), []
        for row, owner in zip(rows.tolist(), tab.inputs[rows].tolist(), strict=True):
            if left[owner] > tab.keep or not tab.keep:
                left[owner] -= 1
                paid.append(row)
        if after_fault and not paid:
            paid = [rows[left[tab.inputs[rows]].argmax()]]
        sent = np.resize(paid, size or len(paid)) if paid else rows[:0]
        owners, costs = np.unique(tab.inputs[sent], return_counts=True)
        if (costs > tab.left[owners]).any():
            raise Incomplete(
                "Failed requests used up an input's queries. Check the server, or raise --queries."
            )
        if self.sent + len(sent) > self.total:
            raise Incomplete(
                f"The next request would pass the total of {self.total:,} queries. Raise --total-queries, "
                "or take fewer inputs with --limit."
            )
        tab.left[owners] -= costs
        self.sent += len(sent)
        return sent

    def refund(self, tab: Tab, rows: np.ndarray) -> None:
        np.add.at(tab.left, tab.inputs[rows], 1)
        self.sent -= len(rows)
