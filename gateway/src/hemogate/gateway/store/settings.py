"""The `[store]` settings."""

from pathlib import Path

from hemogate.pipelines.interface import Section


class StoreSettings(Section):
    data_dir: Path = Path("hemogate-data")
