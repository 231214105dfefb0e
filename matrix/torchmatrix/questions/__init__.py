"""The questions that sign off an upgrade. Each is a folder that `model/answers.py` names, and has a `QUESTION`."""
