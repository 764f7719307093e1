"""Settings: defaults, then a TOML file, then `HEMOGATE_SECTION__KEY` variables, then flags."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import ValidationError, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, InitSettingsSource, SettingsConfigDict

from hemogate.gateway.analyzers.settings import AnalyzerSettings
from hemogate.gateway.lis.settings import LisSettings
from hemogate.gateway.mqtt.settings import BrokerSettings
from hemogate.gateway.refits.settings import RefitSettings
from hemogate.gateway.reporting.settings import ReportingSite, ReportSettings
from hemogate.gateway.store.settings import RetentionSettings, Site, StoreSettings
from hemogate.gateway.web.settings import HttpSettings
from hemogate.pipelines.interface import Section
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.settings import PipelineSettings

_FILES = ("rules", "ranges")


class SiteSettings(Section):
    name: str = "main"
    # For times that come without a zone. The default is this machine's.
    timezone: ZoneInfo | None = None
    # False has a person verify every count, as before going live. `score` and `validate` take no notice of it.
    automatic_release: bool = True

    @field_validator("name")
    @classmethod
    def _fits_a_topic(cls, name: str) -> str:
        if not re.fullmatch(r"[\w.-]{1,64}", name):
            raise ValueError("use 1 to 64 letters, digits, points, hyphens or underscores, as in ward-7")
        return name


class Settings(BaseSettings, PipelineSettings):
    model_config = SettingsConfigDict(env_prefix="HEMOGATE_", env_nested_delimiter="__", extra="forbid")

    site: SiteSettings = SiteSettings()
    broker: BrokerSettings = BrokerSettings()
    analyzers: AnalyzerSettings = AnalyzerSettings()
    lis: LisSettings = LisSettings()
    store: StoreSettings = StoreSettings()
    retention: RetentionSettings = RetentionSettings()
    http: HttpSettings = HttpSettings()
    refit: RefitSettings = RefitSettings()
    report: ReportSettings = ReportSettings()

    def for_upgrade(self) -> Site:
        return Site(self.site.timezone, self.specimens, self.jaundice.pairing_hours)

    def for_report(self) -> ReportingSite:
        site = self.site
        return ReportingSite(
            name=site.name, timezone=site.timezone, report=self.report, retention=self.retention
        )

    def pipelines(self) -> PipelineSettings:
        return PipelineSettings(**{name: getattr(self, name) for name in PipelineSettings.model_fields})


def _read(file: Path) -> dict[str, Any]:
    try:
        sections = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UnusableInput(f"{file}: {error}") from None
    if isinstance(cbc := sections.get("cbc"), dict):
        # A copy of a folder of settings must not read the original's rules.
        for key in _FILES:
            if isinstance(name := cbc.get(key), str) and (beside := file.parent / name).is_file():
                cbc[key] = str(beside)
    return sections


def files_named_by(file: Path) -> set[Path]:
    """The rules and ranges files that a settings file names. It must already have loaded without error."""
    cbc = _read(file).get("cbc", {})
    return {Path(name).resolve() for key in _FILES if isinstance(name := cbc.get(key), str)}


def load_settings(file: Path | None = None, **flags: dict[str, Any]) -> Settings:
    """`flags` holds a mapping per section; a flag that is None was not given."""
    for variable in os.environ:
        section, nested, _ = variable.removeprefix("HEMOGATE_").partition("__")
        if variable.startswith("HEMOGATE_") and nested and section.lower() not in Settings.model_fields:
            raise UnusableInput(f"{variable}: there is no section [{section.lower()}]")
    from_file = _read(file) if file else {}
    given = {
        section: {key: value for key, value in values.items() if value is not None}
        for section, values in flags.items()
    }
    sources = (
        InitSettingsSource(Settings, given),
        EnvSettingsSource(Settings),
        InitSettingsSource(Settings, from_file),
    )

    class Layered(Settings):
        @classmethod
        def settings_customise_sources(cls, *_: Any, **__: Any) -> Any:
            return sources

    try:
        return Layered()
    except ValidationError as error:
        # The offending value is left out, since it may be a secret.
        problems = (
            f"{'.'.join(map(str, problem['loc']))}: "
            + (
                "unknown key"
                if problem["type"] == "extra_forbidden"
                else problem["msg"].removeprefix("Value error, ")
            )
            for problem in error.errors()
        )
        raise UnusableInput("; ".join(problems)) from None
    except ValueError as error:
        raise UnusableInput(f"a HEMOGATE_ variable is malformed: {error}") from None
