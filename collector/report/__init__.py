"""Showing a diagnosis: as text, JSON, a forum post, HTML, a timeline or a diff."""
