import json
from typing import Annotated, Any

from typer import Option

from finener.cli import options


def inspect(
    model: options.ModelToRead,
    top: Annotated[
        int, Option(min=0, metavar="N", help="Features to show for each type; 0 is all.")
    ] = 10,
    as_json: options.AsJson = False,
) -> None:
    """Show a model's settings, size, labels and strongest weights.

    Example: finener inspect -m traffic.model --top 5
    """
    from finener.recognizer import Recognizer
    from finener.text.printable import printable

    about = Recognizer.load(model).inspect(top)
    about["size"]["bytes"] = model.stat().st_size
    print(json.dumps(about, indent=2) if as_json else printable("\n\n".join(_sections(about, top))))


def _sections(about: dict[str, Any], top: int) -> list[str]:
    def section(title: str, lines: list[str]) -> str:
        return "\n  ".join([title, *lines])

    def facts(title: str, of: dict[str, Any]) -> str:
        shown = (json.dumps(value, ensure_ascii=False) for value in of.values())
        return section(title, [f"{name}: {value}" for name, value in zip(of, shown, strict=True)])

    def weights(rows: list[dict[str, Any]]) -> list[str]:
        width = max((len(row.get("label", "")) + 2 for row in rows if "label" in row), default=0)
        return [
            f"{row['weight']:+7.3f}  {row.get('label', ''):{width}}{row['feature']}" for row in rows
        ]

    moves = [
        f"{move['weight']:+7.3f}  {move['from']} → {move['to']}" for move in about["transitions"]
    ]
    if top and len(moves) > 2 * top:
        moves = [*moves[:top], "...", *moves[-top:]]
    paths = [" > ".join(path) for path in sorted(about.get("paths", {}).values())]
    return [
        *(facts(name.capitalize(), about[name]) for name in ("settings", "training", "size")),
        section("Types", paths or [", ".join(about["types"])]),
        section("Labels", [", ".join(about["labels"])]),
        *(
            section(f"Features for {name}", weights(rows))
            for name, rows in about["features"].items()
        ),
        *(
            section(f"Tree features for {name}", weights(rows))
            for name, rows in about.get("tree_features", {}).items()
        ),
        section("Transitions", moves),
    ]
