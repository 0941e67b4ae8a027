"""Making a gate from the features of labelled images."""
