"""Bootstrap stages on Apache Spark."""
