"""Parsers know formats, and nothing of faults."""
