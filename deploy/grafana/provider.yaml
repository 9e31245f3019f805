apiVersion: 1
providers:
  - name: ontal
    type: file
    options:
      path: /etc/grafana/dashboards
