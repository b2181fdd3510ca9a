"""The generative motion model, fitted to each movie by expectation-maximisation."""
