"""The names and severities of perturbations."""


def expand(text: str) -> list[str]:
    """The canonical `NAME:SEVERITY` of each perturbation that `text` stands for."""
    return [text]
