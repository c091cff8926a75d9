"""Elementary functions built from IEEE operations alone, so that their bits ignore the processor."""
