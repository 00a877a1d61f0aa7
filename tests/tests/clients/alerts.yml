# For `promtool test rules`.
rule_files: [../../../packaging/alerts.yml]
tests:
  - name: a short cut is quiet, and a long one fires
    interval: 1m
    input_series:
      - series: dirmesh_peer_state{instance="a", peer="b", state="live"}
        values: 1 0 0 1 0x10 1x10
    promql_expr_test:
      - { expr: count(ALERTS), eval_time: 20m, exp_samples: [] }
      - { expr: 'count(ALERTS{alertstate="firing"})', eval_time: 2m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: [{ labels: '{alertname="DirmeshLinkDown"}', value: 1 }]

  - name: the server's failures fire, and wrong passwords do not
    interval: 1m
    input_series:
      - { series: 'dirmesh_operations_total{instance="a", operation="bind", result="49"}', values: 0+100x20 }
      - { series: 'dirmesh_operations_total{instance="b", operation="add", result="0"}', values: 0+100x20 }
      - { series: 'dirmesh_operations_total{instance="b", operation="add", result="52"}', values: 0+5x20 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{alertname="DirmeshFailingOperations", instance="b"}', value: 1 }]
