"""A result for each of its readers: the console, the pull request, the CI server and the validator."""
