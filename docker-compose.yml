# One search node and its dashboards, for a laptop.
#
#   docker compose up                          Elasticsearch on 9200, Kibana on 5601
#   docker compose up opensearch dashboards    OpenSearch on 9201, Dashboards on 5602
#   docker compose --profile opensearch up     all four
#   docker compose --profile serve up          also plait serve on 8000; set PLAIT_TOKEN first
#
# Security is off, which is why every port is published on the loopback address only.
name: plait

x-single-node: &single-node
  discovery.type: single-node
  # The defaults are percentages, which block writes on a large disk with many gigabytes free.
  cluster.routing.allocation.disk.watermark.low: 1gb
  cluster.routing.allocation.disk.watermark.high: 500mb
  cluster.routing.allocation.disk.watermark.flood_stage: 250mb

x-node-health: &node-health
  test: [CMD, curl, -fsS, "http://localhost:9200/_cluster/health?wait_for_status=yellow&timeout=5s"]
  interval: 5s
  timeout: 10s
  retries: 60

x-dashboards-health: &dashboards-health
  test: [CMD, curl, -fsS, -o, /dev/null, "http://localhost:5601/api/status"]
  interval: 5s
  timeout: 10s
  retries: 60

services:
  elasticsearch:
    image: docker.elastic.co/elasticsearch/elasticsearch:9.5.3
    environment:
      <<: *single-node
      # Plait needs no paid feature, and a trial licence would hide the use of one for a month.
      xpack.license.self_generated.type: basic
      xpack.security.enabled: "false"
      ES_JAVA_OPTS: -Xms1g -Xmx1g
    ports: ["127.0.0.1:9200:9200"]
    volumes: ["elasticsearch-data:/usr/share/elasticsearch/data"]
    healthcheck: *node-health

  kibana:
    image: docker.elastic.co/kibana/kibana:9.5.3
    environment:
      ELASTICSEARCH_HOSTS: http://elasticsearch:9200
    ports: ["127.0.0.1:5601:5601"]
    depends_on:
      elasticsearch: {condition: service_healthy}
    healthcheck: *dashboards-health

  opensearch:
    profiles: [opensearch]
    image: opensearchproject/opensearch:3.5.0
    environment:
      <<: *single-node
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      DISABLE_SECURITY_PLUGIN: "true"
      OPENSEARCH_JAVA_OPTS: -Xms1g -Xmx1g
    ports: ["127.0.0.1:9201:9200"]
    volumes: ["opensearch-data:/usr/share/opensearch/data"]
    healthcheck: *node-health

  dashboards:
    profiles: [opensearch]
    image: opensearchproject/opensearch-dashboards:3.5.0
    environment:
      OPENSEARCH_HOSTS: http://opensearch:9200
      DISABLE_SECURITY_DASHBOARDS_PLUGIN: "true"
    ports: ["127.0.0.1:5602:5601"]
    depends_on:
      opensearch: {condition: service_healthy}
    healthcheck: *dashboards-health

  plait:
    profiles: [serve]
    build: .
    command: [serve, --host, 0.0.0.0, --index, "${PLAIT_INDEX:-plait}"]
    environment:
      PLAIT_URL: http://elasticsearch:9200
      # Left empty, the service refuses to start. Requiring it here would stop the other profiles too.
      PLAIT_TOKEN: ${PLAIT_TOKEN:-}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["plait-data:/home/plait"]
    depends_on:
      elasticsearch: {condition: service_started}

volumes:
  elasticsearch-data:
  opensearch-data:
  plait-data:
