"""From a file to a graph that is safe to work on."""
