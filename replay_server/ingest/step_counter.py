"""Counts the environment steps that writers have sent."""


class StepCounter:
    """Adds up the running totals that writers report in their messages.

    Counting from those totals keeps the count right when earlier messages have been evicted from
    the journal or lost.

    Attributes:
        total: The steps of all writers together.
    """

    def __init__(self) -> None:
        self.total = 0
        self._steps_by_writer: dict[int, int] = {}

    def record(self, writer: int, steps_so_far: int) -> None:
        """Notes a writer's running total. One that is lower than an earlier one changes nothing."""
        new_steps = steps_so_far - self.steps_of(writer)
        if new_steps > 0:
            self._steps_by_writer[writer] = steps_so_far
            self.total += new_steps

    def steps_of(self, writer: int) -> int:
        """The highest running total that the writer has reported."""
        return self._steps_by_writer.get(writer, 0)
