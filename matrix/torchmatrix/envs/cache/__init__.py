"""The folder that holds environments and downloads, kept under its cap."""
