"""What a compiled model is, as plain data: graphs, types, numerics versions and operator declarations."""
