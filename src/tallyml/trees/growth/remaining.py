"""The blocks that passes run over, rewritten now and then without the rows that have reached leaves."""

from tallyml.engines.base import Blocks
from tallyml.trees.growth.job import Job
from tallyml.trees.growth.placement import RowsOf, TreeBlock


class Remaining:
    def __init__(self, blocks: Blocks[TreeBlock], job: Job) -> None:
        self.blocks, self._rows, self._forced = blocks, job.rows, job.tuning.drop_rows
        self._made: list[Blocks[TreeBlock]] = []

    def worth_dropping(self, live_rows: int) -> bool:
        return not self.blocks.resident and 2 * live_rows < self._rows if self._forced is None else self._forced

    def keep_only(self, live: RowsOf, rows: int) -> None:
        """The next pass writes the new blocks."""
        self.blocks, self._rows = self.blocks.map(live).cache(), rows
        self._made.append(self.blocks)

    def release(self, keep: int = 0) -> None:
        """Drop the blocks that were made here, but for so many of the latest."""
        while len(self._made) > keep:
            self._made.pop(0).release()
