"""Layouts other than one header row above one row per sample. Each module converts one to that form."""
