"""Reads what leaves a program: the lines that it prints, and the files that it writes."""
