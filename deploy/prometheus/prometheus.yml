global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: stream-linreg
    authorization:
      credentials_file: /run/secrets/http-token
    static_configs:
      - targets: ["learner:8080"]

  - job_name: stream-linreg-replicas
    authorization:
      credentials_file: /run/secrets/http-token
    # Compose gives the service's name an address for each replica.
    dns_sd_configs:
      - {names: [replica], type: A, port: 8080}
