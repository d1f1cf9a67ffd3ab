"""The backend for Elasticsearch and OpenSearch. Their differences are confined to `dialects`."""
