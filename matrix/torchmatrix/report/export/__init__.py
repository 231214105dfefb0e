"""The other formats, one file each."""
