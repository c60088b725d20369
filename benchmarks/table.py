def markdown(rows: list[dict[str, str]]) -> str:
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [
        headings,
        ["---"] * len(headings),
        *([row.get(h, "") for h in headings] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
