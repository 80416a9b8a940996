"""Frozen dataclasses with the numbers and tables of each workflow, and the functions that derive them from fits.

Nothing here fits an estimator or holds a sentence. `report` turns these objects into text.
"""
