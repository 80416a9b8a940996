"""From raw tables to a `Dataset`: options, joins, inference, checks and the `FeaturePipeline`."""
