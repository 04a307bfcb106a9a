"""Prints the totals of a run, and its failures."""

import textwrap
from collections import Counter

from worker import Outcome

SECTION_TITLES = {
    "kinds": "Cases by conflict mode or sync",
    "captures": "Syncs by capture mode",
    "documents": "Cases with --include, by the tables around the generated one",
    "rows": "Rows that offers selected",
    "children": "Children that offers sent",
    "replicas": "Replicas",
    "created tables": "Tables from --create-tables",
    "refusals": "Refusals by reason",
}


def print_shares(title: str, counts: Counter, total: int) -> None:
    print(f"{title}: {total}")
    for name, count in counts.most_common():
        print(f"  {count:7} {count / max(total, 1):6.1%}  {name}")


def get_section(counts: Counter, section: str) -> Counter:
    return Counter({name: count for (key, name), count in counts.items() if key == section})


def print_totals(counts: Counter) -> None:
    jobs = get_section(counts, "jobs")
    print_shares("Jobs", jobs, jobs.pop("run", 0))
    for section, title in SECTION_TITLES.items():
        section_counts = get_section(counts, section)
        print_shares(title, section_counts, section_counts.total())


def print_failure(example: Outcome, seeds: list[int]) -> None:
    print(f"\nFAILED: {example.signature}")
    print(f"  {len(seeds)} cases, with seeds {', '.join(map(str, seeds[:8]))}")
    lines = (line[:600] for line in example.description.splitlines())
    print(textwrap.indent("\n".join(lines), "    "), flush=True)
