"""Ties the rows of the manual's Lightning table to the tests that show them."""

SHOWN = []


def shows(verdict, *names):
    """Marks a test as showing that these names work, are refused, or have no effect."""

    def mark(test):
        SHOWN.extend((name, verdict, test) for name in names)
        return test

    return mark
