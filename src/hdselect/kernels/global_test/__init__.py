"""Statistics of the signal test."""
