"""Work on folders of images: fitting, calibrating and classifying."""
