"""Which variables modify the effect of a treatment. It composes the signal test, `Marginal` and `SpikeSlab`."""
