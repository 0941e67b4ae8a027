"""The constants of tuning. They are fixed, since small sets cannot tell good values from luck."""

# The input's side, as a share of the backbone's own: 160 px for 224, and 128 px under `fast`.
SIDE_SHARE, FAST_SIDE_SHARE = 5 / 7, 4 / 7
LEAST_SIDE = 112
EPOCHS, BATCH = 5, 16
RATE, HEAD_RATE = 1.5e-4, 2e-3
LOGIT_SCALE = 10
PATCH_SHARE, FEWEST_PATCHES = 0.48, 48
DEGRADED_SHARE = 0.3
# A model is tuned on at most this many images, and sees at most this many in all its epochs.
MOST_IMAGES, MOST_SEEN = 2000, 6000
# The stand-in models give features for at most this many outliers.
MOST_OUTLIERS = 500
# For the time estimate: training on an image costs about this many runs of half the model.
TRAINING_COST = 2.5


def steps(images: int) -> int:
    return max(10, min(EPOCHS * images, MOST_SEEN) // BATCH)
