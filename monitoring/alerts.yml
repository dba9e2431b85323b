groups:
  - name: memctx_inspect
    rules:
      # A single step, as from one large sort, stops counting after ten
      # minutes, and so never fires.
      - alert: PostgresBackendKeepsGrowing
        expr: |
          memctx_largest_private_bytes > 256 * 1024 * 1024
          and delta(memctx_largest_private_bytes[10m]) > 8 * 1024 * 1024
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: PostgreSQL process {{ $labels.pid }} has been growing for half an hour
          description: >-
            It uses {{ $value | humanize1024 }}B.
            For the cause, run SELECT * FROM memctx_diagnose({{ $labels.pid }});
