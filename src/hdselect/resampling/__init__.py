"""Bootstrap stages, their accumulators and executors, checkpoints, and memory estimates."""
