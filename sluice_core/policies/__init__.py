"""Running a trained policy outside the learner."""
