"""The estimators, one subpackage per method."""
