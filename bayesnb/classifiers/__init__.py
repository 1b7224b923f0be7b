"""The three estimators, and saving and loading them."""
