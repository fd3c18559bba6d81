"""Removing secrets and aliasing identities without moving a line."""
