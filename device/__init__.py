"""Models as graphs, and the devices that run them."""
