"""Class names as people spell them."""

import re


def words(name: str) -> list[str]:
    """Lower-case words: `ApplyEyeMakeup` and `brush_hair` are split, and `person's` is not."""
    spaced = "".join(
        f" {letter}"
        if letter.isupper() and (before.islower() or (before.isalnum() and after.islower()))
        else letter
        for before, letter, after in zip(f" {name}", name, f"{name[1:]} ", strict=False)
    )
    return re.findall(r"[^\W_]+(?:'[^\W_]+)?", spaced.lower())


def spelling(name: str) -> str:
    """Equal for names that differ only in case, spacing and punctuation."""
    return "".join(words(name)) or name
