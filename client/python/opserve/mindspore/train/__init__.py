"""Checkpoints and exported models."""
