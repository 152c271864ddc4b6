"""``python -m lit_rl.cli``, for where ``lit-rl`` is not installed."""

from lit_rl.cli import main

if __name__ == "__main__":
    main()
