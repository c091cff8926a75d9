"""What `verify` and `compare` share: running a model whole or node by node, and measuring differences."""
