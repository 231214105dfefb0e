"""The run folder: plain data, appended to as the run goes."""
