"""Naive Bayes as a generative PyMC model, with probabilities that can be trusted."""
