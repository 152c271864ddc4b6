"""What a docstring says of a function's arguments."""

import docstring_parser


def explanations_in(docstring: str | None) -> dict[str, str]:
    """By name, each on one line."""
    parameters = docstring_parser.parse(docstring or "").params
    return {one.arg_name: " ".join((one.description or "").split()) for one in parameters}
