"""Views, lazy copies, peephole rules and buffers."""
