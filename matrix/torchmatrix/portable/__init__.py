"""What the controller and its workers both need. It uses the standard library only, on Python 3.8 or newer."""
