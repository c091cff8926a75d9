"""`run`, its output folder and its workers."""
