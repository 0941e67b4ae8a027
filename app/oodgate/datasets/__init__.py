"""Reading folders, tables and lists as labelled image files."""
