# Kafka, two workers, a producer, Prometheus and Grafana on one machine: see docs/metrics.md.
name: streamboost

x-streamboost: &streamboost
  build: .
  init: true
  depends_on:
    topics:
      condition: service_completed_successfully

x-worker: &worker
  <<: *streamboost
  command: [run, /etc/streamboost/pipeline.toml]
  restart: unless-stopped
  stop_grace_period: 40s # time for the last snapshots
  volumes:
    - ./dashboards/compose/pipeline.toml:/etc/streamboost/pipeline.toml:ro
    # Its files are private, so all that mount it must run as the image's user. The compile cache
    # gets no volume: containers would race to fill it, and it would hide a rebuilt image's.
    - state:/state
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import urllib.request; urllib.request.urlopen("http://127.0.0.1:9464/ready")
    interval: 10s
    timeout: 5s
    start_period: 5m # a new container compiles the models that the image lacks

services:
  kafka:
    image: &kafka-image apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 1m

  # A worker would create a missing topic with one partition, and leave the other worker idle.
  topics:
    image: *kafka-image
    depends_on:
      kafka:
        condition: service_healthy
    command:
      - /opt/kafka/bin/kafka-topics.sh
      - --bootstrap-server=kafka:19092
      - --create
      - --if-not-exists
      - --topic=shuttle
      - --partitions=4

  worker-1:
    <<: *worker
    ports: ["127.0.0.1:9464:9464"]

  worker-2:
    <<: *worker
    ports: ["127.0.0.1:9465:9464"]

  # UCI Statlog (Shuttle), which comes with River: 49,097 events in about 16 minutes.
  producer:
    <<: *streamboost
    depends_on:
      worker-1:
        condition: service_healthy
    entrypoint: [sh, -c]
    command:
      - >-
        exec streamboost produce "$$(python -c 'import river.datasets as d; print(d.Shuttle().path)')"
        --broker kafka:19092 --topic shuttle --labels-topic shuttle-labels --delay 100 --rate 50

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./dashboards/prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./dashboards/prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - ./dashboards/compose/workers.yml:/etc/prometheus/workers.yml:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      start_period: 30s

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      prometheus:
        condition: service_healthy
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streamboost-quality.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./dashboards/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./dashboards/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 1m

volumes:
  grafana:
  kafka:
  prometheus:
  state:
