"""Maps Gymnasium's observation and action spaces to the arrays that replay stores."""
