"""The registry of learners, the two jobs (train, predict) and the model file."""
