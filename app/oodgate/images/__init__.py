"""Decoding an image file into the pixels that a backbone sees."""
