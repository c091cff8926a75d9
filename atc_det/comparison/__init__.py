"""`compare`: measures how far two models are apart."""
