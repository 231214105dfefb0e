"""Compares what two processes of a program compute, each layer by itself.

The leader takes a step, and writes down each tensor that crosses a module's boundary. The follower then takes the same
step. At each boundary it measures how far its own tensor is from the leader's, and goes on with the leader's. So an
error is made by the code since the last boundary, and rounding does not grow with depth.

A large model's tensors do not all fit in the file. All are still measured, and a sample of layers gets the leader's.
"""
