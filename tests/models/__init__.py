"""Level 2's promises on whole models: examples, real ones and random ones."""
