"""A reader for each file format, with what is particular to it."""
