"""Probes: commands to run and files to read. They change nothing, and parse nothing."""
