apiVersion: 1
providers:
  - name: hemogate
    folder: hemogate
    type: file
    options:
      path: /etc/grafana/dashboards
