"""The spike-and-slab sampler. docs/methods/spike-slab.md defines the model and its symbols."""
