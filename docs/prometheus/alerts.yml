---
# Alerts on the metrics of `certwright audit --format prometheus`. Expiry is judged against
# Prometheus' own clock, so those alerts still come when the audit has stopped running.
groups:
  - name: certwright
    rules:
      - alert: CertificateExpiresSoon
        expr: certwright_certificate_expiry_timestamp_seconds{kind!="unverified"} - time() < 30 * 86400 >= 7 * 86400
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.path }} on {{ $labels.host }} expires in {{ $value | humanizeDuration }}"

      - alert: CertificateExpiring
        expr: certwright_certificate_expiry_timestamp_seconds{kind!="unverified"} - time() < 7 * 86400
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.path }} on {{ $labels.host }} has expired, or will within 7 days"

      # Takes its severity from the finding. The wait lets a rolling restart finish.
      - alert: CertificateFinding
        expr: certwright_finding{severity!="unknown", reason!~"expired|expiring"} == 1
        for: 30m
        annotations:
          summary: "{{ $labels.host }}: {{ $labels.reason }} {{ $labels.path }}"

      - alert: CertificateAuditIncomplete
        expr: certwright_finding{severity="unknown"} == 1
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: "The audit cannot see all of {{ $labels.host }}: {{ $labels.reason }}"

      - alert: CertificateAuditStopped
        expr: time() - certwright_audit_timestamp_seconds > 26 * 3600 or absent(certwright_audit_timestamp_seconds)
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: No certificate audit has run for over a day
