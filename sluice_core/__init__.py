"""What two or more roles need. Nothing here is public, and nothing here imports TensorFlow."""
