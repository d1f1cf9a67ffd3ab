"""The `plait kibana` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from plait.cli.options import IndexOptions, JsonFlag, add_index_options
from plait.cli.output import print_json


@add_index_options
def install_dashboards(
    index_options: IndexOptions,
    kibana_url: Annotated[
        str | None,
        Option(envvar="PLAIT_KIBANA_URL", help="The Kibana or Dashboards URL, if not the Compose default."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write NDJSON instead of installing.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Install data views, saved searches and dashboards in Kibana or OpenSearch Dashboards."""
    from plait.backends.cluster.client import encode_ndjson
    from plait.backends.cluster.metadata_mapper import read_metadata_fields
    from plait.formats.output_paths import require_not_input
    from plait.kibana.client import connect_to_kibana, get_default_kibana_url, import_saved_objects
    from plait.kibana.dashboards import build_saved_objects
    from plait.kibana.publish import create_result_indexes, require_cluster_backend
    from plait.utils.atomic_write import open_atomic_writer

    # This validates the name and the URL without a request to the cluster, which --output does not need.
    unopened_index = index_options.create_index()
    cluster_config = unopened_index.cluster_config
    if output:
        saved_objects = build_saved_objects(unopened_index.name)
        require_not_input(
            "output", output, [cluster_config.ca_file, cluster_config.client_cert, cluster_config.client_key]
        )
        with open_atomic_writer(output) as stream:
            stream.write(encode_ndjson(saved_objects).decode())
        if json:
            print_json({"objects": len(saved_objects), "output": str(output)})
        else:
            print(f"Wrote {len(saved_objects)} saved objects to {output}.")
        return
    require_cluster_backend(unopened_index)
    index = index_options.open_index()
    backend = require_cluster_backend(index)
    transport = connect_to_kibana(
        kibana_url or get_default_kibana_url(backend.client.transport.address, backend.dialect),
        cluster_config,
    )
    saved_objects = build_saved_objects(index.name, read_metadata_fields(backend.client, index.name))
    dashboard_urls = import_saved_objects(transport, saved_objects)
    # Without these indexes, the panels would show errors until the first evaluation is published.
    create_result_indexes(index)
    if json:
        print_json({"objects": len(saved_objects), "kibana": transport.address, "dashboards": dashboard_urls})
        return
    print(f"Installed {len(saved_objects)} saved objects.")
    for title, dashboard_url in dashboard_urls.items():
        print(f"{title}  {dashboard_url}")
