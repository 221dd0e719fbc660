# Kafka, a schema registry, a generator of drifting events, the learner, two serving replicas and Prometheus:
#
#   export STREAM_LINREG_HTTP_TOKEN=$(openssl rand -hex 16)
#   docker compose -f deploy/compose.yaml up --build
#
# The page is at http://127.0.0.1:8080/ (the token is the password), and Prometheus at http://127.0.0.1:9090/.
# The replicas answer on ports 8081 and 8082.
name: stream-linreg

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on:
    topics: {condition: service_completed_successfully}

services:
  kafka:
    image: apache/kafka:4.3.2
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    # The learner's checkpoint names this cluster's offsets, so the two volumes last, or go, together.
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --list]
      interval: 15s
      timeout: 15s
      start_period: 60s
    restart: unless-stopped

  topics:
    image: apache/kafka:4.3.2
    entrypoint: [/opt/kafka/bin/kafka-topics.sh]
    command: >-
      --bootstrap-server kafka:9092 --create --if-not-exists --topic events --partitions 3
      --config retention.bytes=268435456 --config segment.bytes=67108864
    depends_on:
      kafka: {condition: service_healthy}

  # The generator writes plain JSON. Avro, Protobuf and JSON Schema records may join it in the same topic.
  registry:
    image: confluentinc/cp-schema-registry:8.0.0
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: PLAINTEXT://kafka:9092
      SCHEMA_REGISTRY_KAFKASTORE_TOPIC_REPLICATION_FACTOR: 1
    depends_on:
      kafka: {condition: service_healthy}
    restart: unless-stopped

  generator:
    <<: *confined
    build: {context: .., dockerfile: deploy/Dockerfile, target: generator}
    init: true
    command: ["stream-linreg generate --rate 2000 --drift | kcat -P -b kafka:9092 -t events"]

  learner:
    <<: *confined
    build: {context: .., dockerfile: deploy/Dockerfile, target: learner}
    command: >-
      run --kafka kafka:9092 --topic events --state /var/lib/stream-linreg/model
      --schema-registry http://registry:8081 --baseline river --http 0.0.0.0:8080 --log-json
    environment:
      STREAM_LINREG_HTTP_TOKEN: ${STREAM_LINREG_HTTP_TOKEN:?set it to a long random text}
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["state:/var/lib/stream-linreg"]
    stop_grace_period: 60s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/healthz')"]
      interval: 30s
      timeout: 5s
      start_period: 120s

  replica:
    <<: *confined
    build: {context: .., dockerfile: deploy/Dockerfile, target: learner}
    command: serve --state /var/lib/stream-linreg/model --http 0.0.0.0:8080 --log-json
    deploy: {replicas: 2}
    environment:
      STREAM_LINREG_HTTP_TOKEN: ${STREAM_LINREG_HTTP_TOKEN:?set it to a long random text}
    ports: ["127.0.0.1:8081-8082:8080"]
    volumes: ["state:/var/lib/stream-linreg:ro"]
    # A replica needs neither Kafka nor the learner. It is ready once the volume has a checkpoint.
    depends_on: {}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/readyz')"]
      interval: 30s
      timeout: 5s
      start_period: 120s

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
    secrets: [http-token]
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

secrets:
  http-token: {environment: STREAM_LINREG_HTTP_TOKEN}

volumes:
  kafka:
  state:
