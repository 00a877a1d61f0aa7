# Prometheus alert rules for dirmesh. They expect the nodes in a scrape job named "dirmesh".
groups:
  - name: dirmesh
    rules:
      - alert: DirmeshDown
        expr: up{job="dirmesh"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer; see its log, and start it."

      - alert: DirmeshNotReady
        expr: dirmesh_ready == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} still has no whole copy; see `dirmesh status` there."

      - alert: DirmeshLinkDown
        expr: dirmesh_peer_state{state="live"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has no live link to {{ $labels.peer }}; `dirmesh status` says why."

      - alert: DirmeshLinkFlapping
        expr: increase(dirmesh_peer_disconnects_total[15m]) > 5
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps losing its link to {{ $labels.peer }}; check the network."

      - alert: DirmeshLagging
        expr: dirmesh_peer_lag_seconds > 30
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is behind {{ $labels.peer }}; check its disk and the network."

      - alert: DirmeshAlarm
        expr: dirmesh_alarms{kind!="certificate_expiry"} > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} raised {{ $labels.kind }}; `dirmesh status` names the mend."

      - alert: DirmeshCertificateExpiring
        expr: dirmesh_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: { severity: warning }
        annotations:
          summary: "The certificate or CA of {{ $labels.instance }} ends within 14 days; renew it."

      - alert: DirmeshRepaired
        expr: increase(dirmesh_repairs_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} differed from a peer and was repaired; see its log, and check its disk."

      - alert: DirmeshConflicts
        expr: dirmesh_conflicts > 0
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.instance }} has conflicts to settle; run `dirmesh conflicts`."

      # Results 51, 52 and 80 are busy, unavailable and other: the server's fault, not the client's.
      - alert: DirmeshFailingOperations
        expr: >
          sum without (operation, result) (rate(dirmesh_operations_total{result=~"51|52|80"}[5m]))
          / sum without (operation, result) (rate(dirmesh_operations_total[5m])) > 0.01
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} fails over 1% of its operations; see its log."

      - alert: DirmeshSlowDisk
        expr: histogram_quantile(0.9, rate(dirmesh_sync_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Writes at {{ $labels.instance }} wait over 250 ms for the disk; check its load."
