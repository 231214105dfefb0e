"""The questions that sign off an upgrade. Each is a module that `model/answers.py` names, and has a `QUESTION`."""
