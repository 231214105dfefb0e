"""Keeps the user's code from sending anything but requests to read, except to its own processes.

The kernel holds each connection until the parent has judged its address (`calls`, `supervisor`). Python's own sockets
are exempt from that, since what they send can be read first (`sockets`, `streams`). Both follow one `policy`.
"""
