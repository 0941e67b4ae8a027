"""Running a backbone, which turns pixels into features."""
