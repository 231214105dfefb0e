"""Turns a sweep's stored rounds into what is still to be measured, and into findings."""
