"""Turns results into text, documents and pictures."""
