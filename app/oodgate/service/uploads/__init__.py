"""Reading the images in a request's body."""
