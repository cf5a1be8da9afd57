import difflib
from typing import Annotated

import typer

from whyidle.errors import UserError


def explain(
    rule: Annotated[str | None, typer.Argument(help="Leave it out for a list of all.")] = None,
) -> None:
    """Say what a finding means, when it is raised and what cures it."""
    from whyidle.findings.rulebook import UNDERUSED, UNUSED, rules_in

    texts = {each.name: each.text for each in rules_in(UNUSED) + rules_in(UNDERUSED)}
    if rule is None:
        for name, text in texts.items():
            print(f"{name:21} {text.splitlines()[0]}")
    elif rule in texts:
        print(f"{rule}: {texts[rule]}")
    else:
        near = difflib.get_close_matches(rule, texts, 1)
        hint = f"did you mean {near[0]}?" if near else "`whyidle explain` lists them"
        raise UserError(f"there is no rule {rule!r}: {hint}")
