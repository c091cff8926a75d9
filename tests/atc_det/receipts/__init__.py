"""Writing, reading and replaying receipts."""
