"""Reads users' files: text, JSON, spreadsheets and maps."""
