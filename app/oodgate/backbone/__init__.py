"""Finding the backbone that a user names, and building it as a torch module."""
