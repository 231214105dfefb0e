"""The mathematics: pure functions, no I/O."""
