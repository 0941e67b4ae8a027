"""Computing the features of a whole dataset, and caching them."""
