"""Running an update or a policy as a traced graph: tracing, its guards, and the back ends."""
