"""Format name-value pairs as a two-column table, for a terminal or a notebook."""

from html import escape


def format_text(fields: dict[str, str]) -> str:
    """Return one line per field, with the values aligned."""
    name_width = max(map(len, fields)) + 2
    return "\n".join(f"{name:<{name_width}}{value}" for name, value in fields.items())


def format_html(title: str, fields: dict[str, str]) -> str:
    """Return an HTML table with one row per field. The fields are escaped, but `title` is not."""
    style = 'style="text-align: left"'
    rows = "".join(
        f"<tr><th {style}>{escape(name)}</th><td {style}>{escape(value)}</td></tr>"
        for name, value in fields.items()
    )
    return f"<table><caption>{title}</caption>{rows}</table>"
