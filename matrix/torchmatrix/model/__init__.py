"""The plain data that passes between layers and into a run folder. Times are seconds; a ratio is column over base."""

FORMAT = 1
