"""Builds saved objects in the 7.10 format, the last that Kibana and OpenSearch Dashboards share."""

import re
from collections.abc import Mapping, Sequence

from plait.backends.cluster.client import encode_json
from plait.backends.cluster.dialects import Json

#: Kibana migrates an object from its `migrationVersion`. Dashboards rejects any version later than these.
_MIGRATION_VERSIONS = {
    "index-pattern": "7.6.0",
    "search": "7.9.3",
    "visualization": "7.10.0",
    "dashboard": "7.9.3",
}
_KIBANA_FIELD_TYPES = {"keyword": "string", "text": "string", "long": "number", "double": "number"}
_DATA_VIEW_REFERENCE_NAME = "kibanaSavedObjectMeta.searchSourceJSON.index"
_GRID_COLUMN_COUNT = 48
_PANEL_HEIGHT_GRID_ROWS = 15
_METRIC_ID = "1"


def build_data_view(alias: str, field_types: Mapping[str, str], hidden_fields: Sequence[str] = ()) -> Json:
    """Build a data view with no time field, so that the time picker filters out no rows."""
    # Kibana reads the fields from the cluster, but Dashboards reads them from the saved object.
    fields = [
        {
            "name": field_name,
            "type": _KIBANA_FIELD_TYPES.get(field_type, field_type),
            "esTypes": [field_type],
            "count": 0,
            "scripted": False,
            "searchable": True,
            "aggregatable": field_type != "text",
            "readFromDocValues": field_type != "text",
        }
        for field_name, field_type in field_types.items()
    ]
    attributes = {
        "title": alias,
        "fields": _encode_json_string(fields),
        "sourceFilters": _encode_json_string([{"value": field_name} for field_name in hidden_fields]),
    }
    return _build_saved_object("index-pattern", f"plait_{alias}", attributes, references=[])


def build_saved_search(
    data_view: Json, title: str, *, columns: str, sort: Mapping[str, str], query: str = ""
) -> Json:
    """Build a list of rows. `columns` is space-separated, and `sort` maps fields to "asc" or "desc"."""
    attributes = {"columns": columns.split(), "sort": [[field, order] for field, order in sort.items()]}
    return _build_panel("search", data_view, title, query=query, attributes=attributes)


def build_terms_aggregation(field: str, schema: str, size: int = 50, order: str = "asc") -> Json:
    """Build buckets ordered by their keys. `schema` is their role in the chart, such as "group"."""
    return _build_bucket_aggregation("terms", schema, field, size=size, orderBy="_key", order=order)


def build_top_terms_aggregation(field: str, schema: str, size: int = 50) -> Json:
    """Build buckets in descending order of the chart's metric."""
    return _build_bucket_aggregation("terms", schema, field, size=size, orderBy=_METRIC_ID, order="desc")


def build_histogram_aggregation(field: str, interval: float) -> Json:
    return _build_bucket_aggregation("histogram", "segment", field, interval=interval, extended_bounds={})


def build_table(data_view: Json, title: str, *, label: str, buckets: Sequence[Json]) -> Json:
    """Build a table of the row count of each bucket."""
    params = {
        "perPage": 10,
        "showPartialRows": False,
        "showMetricsAtAllLevels": False,
        "showTotal": True,
        "totalFunc": "sum",
    }
    aggregations = [_build_metric_aggregation(label), *buckets]
    return _build_visualization("table", data_view, title, params=params, aggregations=aggregations)


def build_bar_chart(
    data_view: Json, title: str, *, label: str, buckets: Sequence[Json], mean_field: str = "", query: str = ""
) -> Json:
    """Build a grouped bar chart of the mean of `mean_field`, or of the row count if that is empty."""
    axis = {"show": True, "style": {}, "labels": {"show": True, "filter": False, "truncate": 100}}
    category_axis = {"id": "CategoryAxis-1", "type": "category", "position": "bottom", "title": {}}
    value_axis = {"id": "ValueAxis-1", "name": "LeftAxis-1", "type": "value", "position": "left"}
    series = {"show": True, "type": "histogram", "mode": "normal", "valueAxis": value_axis["id"]}
    params = {
        "type": "histogram",
        "categoryAxes": [axis | category_axis | {"scale": {"type": "linear"}}],
        "valueAxes": [
            axis | value_axis | {"scale": {"type": "linear", "mode": "normal"}, "title": {"text": label}}
        ],
        "seriesParams": [series | {"data": {"id": _METRIC_ID, "label": label}}],
        "grid": {"categoryLines": False},
        "addTooltip": True,
        "addLegend": True,
        "legendPosition": "right",
    }
    aggregations = [_build_metric_aggregation(label, mean_field), *buckets]
    return _build_visualization(
        "histogram", data_view, title, params=params, aggregations=aggregations, query=query
    )


def build_dashboard(object_id: str, *, title: str, description: str, rows: Sequence[Sequence[Json]]) -> Json:
    """Build a dashboard from rows of saved objects. The panels of a row have equal widths."""
    panels: list[Json] = []
    references = []
    for row_index, row in enumerate(rows):
        width, height = _GRID_COLUMN_COUNT // len(row), _PANEL_HEIGHT_GRID_ROWS
        for column_index, saved_object in enumerate(row):
            panel_id, reference_name = str(len(panels) + 1), f"panel_{len(panels)}"
            grid = {
                "x": column_index * width,
                "y": row_index * height,
                "w": width,
                "h": height,
                "i": panel_id,
            }
            layout = {"panelIndex": panel_id, "gridData": grid, "panelRefName": reference_name}
            panels.append({"version": "7.10.0", "embeddableConfig": {}, **layout})
            references.append(_build_reference(reference_name, saved_object))
    attributes = {
        "title": title,
        "description": description,
        "panelsJSON": _encode_json_string(panels),
        "optionsJSON": _encode_json_string({"useMargins": True, "hidePanelTitles": False}),
        "timeRestore": False,
        **_build_search_source(""),
    }
    return _build_saved_object("dashboard", object_id, attributes, references)


def _build_metric_aggregation(label: str, mean_field: str = "") -> Json:
    params = {"customLabel": label} | ({"field": mean_field} if mean_field else {})
    return {"type": "avg" if mean_field else "count", "schema": "metric", "params": params}


def _build_bucket_aggregation(aggregation_type: str, schema: str, field: str, **params: object) -> Json:
    params = {"field": field, "customLabel": field, **params}
    return {"type": aggregation_type, "schema": schema, "params": params}


def _build_visualization(
    chart_type: str,
    data_view: Json,
    title: str,
    *,
    params: Json,
    aggregations: Sequence[Json],
    query: str = "",
) -> Json:
    """The first of `aggregations` must be the metric, so that its id is `_METRIC_ID`."""
    numbered_aggregations = [
        {"id": str(number), "enabled": True, **aggregation}
        for number, aggregation in enumerate(aggregations, 1)
    ]
    state = {"title": title, "type": chart_type, "params": params, "aggs": numbered_aggregations}
    attributes = {"visState": _encode_json_string(state), "uiStateJSON": "{}"}
    return _build_panel("visualization", data_view, title, query=query, attributes=attributes)


def _build_panel(object_type: str, data_view: Json, title: str, *, query: str, attributes: Json) -> Json:
    """Build a saved search or a visualization. Its id depends on `title`, so a new title is a new object."""
    object_id = f"{data_view['id']}_{re.sub('[^a-z0-9]+', '-', title.lower())}"
    attributes = {
        "title": f"{title} ({data_view['attributes']['title']})",
        "description": "",
        **attributes,
        **_build_search_source(query, indexRefName=_DATA_VIEW_REFERENCE_NAME),
    }
    references = [_build_reference(_DATA_VIEW_REFERENCE_NAME, data_view)]
    return _build_saved_object(object_type, object_id, attributes, references)


def _build_search_source(query: str, **extra_fields: str) -> Json:
    # Both applications pass a query in Lucene syntax to the cluster unchanged.
    search_source = {"query": {"language": "lucene", "query": query}, "filter": [], **extra_fields}
    return {"kibanaSavedObjectMeta": {"searchSourceJSON": _encode_json_string(search_source)}}


def _build_reference(name: str, target: Json) -> Json:
    return {"name": name, "type": target["type"], "id": target["id"]}


def _build_saved_object(object_type: str, object_id: str, attributes: Json, references: list[Json]) -> Json:
    return {
        "type": object_type,
        "id": object_id,
        "attributes": attributes,
        "references": references,
        "migrationVersion": {object_type: _MIGRATION_VERSIONS[object_type]},
    }


def _encode_json_string(value: object) -> str:
    return encode_json(value).decode()
