apiVersion: 1
providers:
  - name: outdex
    type: file
    options:
      path: /var/lib/grafana/dashboards # mount deploy/grafana/dashboards here
