"""Recipes, and the recorded debates that the demo trains on."""
