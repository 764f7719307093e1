"""Writes dashboards/*.json. From the project's folder: `python -m deploy.grafana.build`."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana import dialysis, gateway, laboratory

FOLDER = Path(__file__).with_name("dashboards")


def rendered() -> dict[str, str]:
    """Each file's text, by its name."""
    boards = {"laboratory": laboratory.BOARD, "dialysis": dialysis.BOARD, "gateway": gateway.BOARD}
    return {
        f"{name}.json": json.dumps(board, cls=JSONEncoder, indent=2, sort_keys=True) + "\n"
        for name, board in boards.items()
    }


if __name__ == "__main__":
    for name, text in rendered().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
