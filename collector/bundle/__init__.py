"""The bundle format, and readers for the other things that people bring."""
