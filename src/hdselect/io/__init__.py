"""File parsing: from bytes to a `RawTable`. This package knows neither column roles nor joins."""
