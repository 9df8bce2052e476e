"""One client, whose requests are sent by as many workers as the load needs."""
