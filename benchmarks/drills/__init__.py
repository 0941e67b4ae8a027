"""Overload, restarts, bad requests and drift, through the shipped nginx and two replicas."""
