"""Reaches a program's late code, tells which of its lines ran, and tries the files that another column saved.

A long loop is cut short by skipping passes. Its index and its counters advance as if those had run, so a branch is
taken only at a step at which the whole run would take it. No decision rests on a clock: all columns take one path.
"""
