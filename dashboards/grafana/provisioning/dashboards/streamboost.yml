apiVersion: 1
providers:
  - name: streamboost
    type: file
    options:
      path: /etc/grafana/dashboards
