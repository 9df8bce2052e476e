"""Why the slow queries were slow. docs/profile.md defines each part and states the method's limits."""
