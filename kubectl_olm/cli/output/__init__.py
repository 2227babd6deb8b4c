"""Turns results into text, JSON, Markdown and graphs."""
