"""Data views, saved searches and dashboards that both Kibana and OpenSearch Dashboards import."""
