"""One function for each check. It yields the check's trials: pairs of runs whose results should agree."""
