"""The kinds of evidence term that get a weight, one in each file, and what they share."""
