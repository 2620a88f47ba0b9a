"""Load a dataset: directory layouts, table joins and column roles."""
