"""The machinery between an algorithm and its Trainer."""
