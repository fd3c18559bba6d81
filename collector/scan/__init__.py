"""Turning files into text, and finding the few lines worth a closer look."""
