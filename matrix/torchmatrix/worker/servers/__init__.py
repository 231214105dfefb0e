"""Runs a server under the user's load.

The server's port is held by a `relay`, which passes every byte on to a spare port that the server has bound without
knowing (`ports`). So requests are timed outside the server, and the servers of all columns can be alive at once.
"""
