"""How the records of each part of the package are stored, and how their format has changed."""
