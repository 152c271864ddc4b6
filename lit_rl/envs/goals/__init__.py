"""Goal environments, as hindsight replay needs them."""
