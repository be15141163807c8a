"""Short training runs on a user's model that leave it as it was, for `find_lr` and `tune`."""
