"""Metrics and periodic evaluation."""
