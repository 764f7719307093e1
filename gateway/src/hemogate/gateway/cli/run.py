"""`hemogate run` and `hemogate check-config`."""

from hemogate.gateway.cli.options import Broker, Config, DataDir, Http, Site


def run(
    config: Config = None,
    broker: Broker = None,
    site: Site = None,
    data_dir: DataDir = None,
    http: Http = None,
) -> None:
    """Run the gateway until SIGTERM or Ctrl-C."""
    import asyncio
    import logging

    from hemogate.gateway.service import Service
    from hemogate.gateway.settings import load_settings

    settings = load_settings(
        config,
        broker={"url": broker},
        site={"name": site},
        store={"data_dir": data_dir},
        http={"address": http},
    )
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("hemogate").setLevel(logging.INFO)

    async def serve() -> None:
        service = Service(settings)
        service.stop_on_signals()
        await service.run()

    asyncio.run(serve())


def check_config(config: Config = None) -> None:
    """Check the settings, and print the ones in force."""
    import re

    from hemogate.gateway.settings import load_settings
    from hemogate.pipelines.catalogue import build_pipelines

    settings = load_settings(config)
    build_pipelines(settings)
    settings.broker.addresses()
    settings.broker.tls_context()
    print(re.sub(r"://.*@", "://**********@", settings.model_dump_json(indent=2)))
