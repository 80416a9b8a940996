"""One function per command: load the data, fit, cross-validate, and return a frozen result."""
