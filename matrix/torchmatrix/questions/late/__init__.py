"""Extends a program's answers to its late code, to the lines that were not run, and to the files that it saves.

This is no question of its own. The pass with its loops cut short gives a second pair of first runs, and the four
counted questions are asked of that pair as they are of any other.
"""
