"""The TensorFlow parts that the algorithms' networks are built from."""
