"""What a policy would earn, judged from a log alone."""
