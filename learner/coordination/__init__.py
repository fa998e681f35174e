"""What the learner tells the other roles, and what it hears from them."""
