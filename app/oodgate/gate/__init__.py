"""Features to a verdict, and the gate file."""
