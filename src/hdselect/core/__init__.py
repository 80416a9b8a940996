"""Foundations of every method: the selector base class, input validation, outcome types, folds and the elastic net."""
