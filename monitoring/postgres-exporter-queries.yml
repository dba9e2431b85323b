# Queries for prometheus-postgres-exporter; see docs/monitoring.md.
#
# There are at most 3 series for each of 10 processes, and 4 for each kind of
# process.  No label holds query text, or anything else that a session chooses.

memctx_largest:
  master: true
  query: |
    SELECT pid::text, backend_type, coalesce(datname, '') AS datname,
           private_bytes, total_bytes, outside_bytes
    FROM memctx_processes
    ORDER BY private_bytes DESC NULLS LAST
    LIMIT 10
  metrics:
    - pid: {usage: LABEL, description: Process ID}
    - backend_type: {usage: LABEL, description: Kind of process}
    - datname: {usage: LABEL, description: Database}
    - private_bytes: {usage: GAUGE, description: Private memory of one of the ten largest processes}
    - total_bytes: {usage: GAUGE, description: Its memory in contexts}
    - outside_bytes: {usage: GAUGE, description: Its private memory that no context explains}

memctx:
  master: true
  query: |
    SELECT backend_type, count(*) AS processes, count(problem) AS problems,
           sum(private_bytes)::bigint AS private_bytes, sum(total_bytes)::bigint AS total_bytes
    FROM memctx_processes
    GROUP BY backend_type
  metrics:
    - backend_type: {usage: LABEL, description: Kind of process}
    - processes: {usage: GAUGE, description: Number of processes}
    - problems: {usage: GAUGE, description: Number of them that could not be read in full}
    - private_bytes: {usage: GAUGE, description: Private memory of all of them}
    - total_bytes: {usage: GAUGE, description: Their memory in contexts}
