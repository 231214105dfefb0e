"""Compares what two processes of a program compute, step by step and from an equal state.

The leader takes a step, and writes down what it computed, drew and holds. The follower then takes the same step,
measures how far its own tensors are from those, and takes over the leader's, so that rounding cannot pile up.
"""
