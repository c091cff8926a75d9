"""Plans that are shared between blocks of a graph."""
