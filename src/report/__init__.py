"""Render a report: the HTML page, plots and terminal tables. Nothing is computed here."""
