"""Prints docs/rules.md, from the rules' own text."""

from whyidle.findings.rulebook import UNDERUSED, UNUSED, rules_in

print("""# Rules

`whyidle explain RULE` prints the same text. `make docs` writes this page from the rules' files.

Findings on why the GPU was not used come first, then the costliest. A cause outranks its symptom
if it accounts for a third of it. Idle time is judged in the steady state, and is not blamed where
kernels fill 80% of it.""")
for group, title in ((UNUSED, "The GPU was not used"), (UNDERUSED, "The GPU was underused")):
    print(f"\n## {title}")
    for rule in rules_in(group):
        print(f"\n### {rule.name}\n\n{rule.text}")
