"""Which releases a package index or conda channel offers."""
