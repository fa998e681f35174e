"""Gymnasium's observation and action spaces, as the arrays that replay stores."""
