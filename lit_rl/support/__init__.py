"""What every package may use: messages, files, processes, seeds and ranks."""
