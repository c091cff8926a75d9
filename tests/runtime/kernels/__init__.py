"""The elementary functions, the product kernel and the kernel cache."""
