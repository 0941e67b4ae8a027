"""One detector a file. `oodgate_detectors.registry` lists them."""
