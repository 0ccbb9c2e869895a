"""One module a benchmark, from its hub or release format to plain rows.

Each has `load(root, **options)`, which returns lazy rows for the splits that the release has. `root` is a local
release, or None for the hub. A row has the columns of a question file.
"""
