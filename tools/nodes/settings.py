"""What goes in a test node's elasticsearch.yml or opensearch.yml."""

from .engines import Engine

SINGLE_NODE = {
    "discovery.type": "single-node",
    # The defaults are percentages, which block writes on a large disk with many gigabytes free.
    "cluster.routing.allocation.disk.watermark.low": "1gb",
    "cluster.routing.allocation.disk.watermark.high": "500mb",
    "cluster.routing.allocation.disk.watermark.flood_stage": "250mb",
}

X_PACK = {
    # A trial licence would hide any use of a paid feature.
    "xpack.license.self_generated.type": "basic",
    "xpack.security.enabled": "false",
}


def get_default_settings(engine: Engine) -> dict[str, object]:
    # No engine here has the GeoIP downloader, and the APM agent is off unless asked for, so none calls out.
    return SINGLE_NODE | (X_PACK if engine.has_x_pack else {})
