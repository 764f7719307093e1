"""What the jaundice and thyroid models share: stored predictors, their solvers, and their inputs."""
