"""Turns stored samples into results. Jobs and reports both ask here."""
