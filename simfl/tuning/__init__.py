"""`simfl tune`: the same number of trials for each algorithm, judged on validation data."""
