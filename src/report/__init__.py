"""report.json, the HTML page, plots and terminal tables."""
