groups:
  - name: facetsync
    rules:
      - alert: FacetsyncHasNoLeader
        # A job whose processes are all gone has no series, so it is known by those of the last day.
        expr: >-
          max by (job) (facetsync_leader) == 0
          or (max by (job) (max_over_time(facetsync_leader[1d])) unless max by (job) (facetsync_leader))
          or absent_over_time(facetsync_leader[1d])
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No worker writes the index. Its log says why; `facetsync doctor` checks both servers.
      - alert: FacetsyncRefusesQueries
        expr: max by (job, index) (facetsync_state{state="incomplete"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.index }} is not complete, so queries get 503."
      - alert: FacetsyncIsStale
        expr: max by (job, index) (facetsync_state{state="stale"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.index }} is not keeping up with MySQL. See `facetsync status`."
      - alert: FacetsyncReconcilesOften
        expr: sum by (job, index, cause) (increase(facetsync_reconciles_total{cause!="requested"}[1h])) > 30
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.index }} keeps being reconciled because of {{ $labels.cause }}."
      - alert: FacetsyncFoundDrift
        expr: increase(facetsync_drift_rows_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Something changed {{ $labels.index }} behind the worker's back. It has been repaired."
      - alert: FacetsyncSkipsRows
        expr: increase(facetsync_rows_skipped_total[1h]) > 0
        labels: { severity: info }
        annotations:
          summary: "Rows of {{ $labels.index }} were left out or have no fields. `facetsync status` names them."
