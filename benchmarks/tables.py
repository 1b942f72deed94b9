"""Results as Markdown."""

from collections.abc import Iterable, Mapping


def print_table(title: str, rows: Iterable[Mapping[str, object]], decimals: int = 1) -> None:
    """Print rows under a heading. A value that is absent or NaN leaves its cell empty."""
    rows = list(rows)
    if not rows:
        return
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns)]
    lines += [[_cell(row.get(column, ""), decimals) for column in columns] for row in rows]
    print(f"\n### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def _cell(value: object, decimals: int) -> str:
    if isinstance(value, float):
        return f"{value:.{decimals}f}".replace("nan", "")
    return str(value).replace("|", r"\|")
