"""One interface over Gymnasium's, PettingZoo's and vector environments."""
