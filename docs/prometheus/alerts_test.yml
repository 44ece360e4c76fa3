---
# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 30m
tests:
  - name: A certificate with 31 days left warns, then pages, though no audit runs again
    interval: 30m
    input_series:
      - series: certwright_certificate_expiry_timestamp_seconds{host="cp1", path="/a.crt", kind="leaf"}
        values: 2678400+0x1600
      - series: certwright_certificate_expiry_timestamp_seconds{host="cp1", path="/kubelet.crt", kind="unverified"}
        values: 0+0x1600
    alert_rule_test:
      - {eval_time: 12h, alertname: CertificateExpiresSoon, exp_alerts: []}
      - {eval_time: 2d, alertname: CertificateExpiring, exp_alerts: []}
      - eval_time: 2d
        alertname: CertificateExpiresSoon
        exp_alerts:
          - exp_labels: {severity: warning, host: cp1, path: /a.crt, kind: leaf}
            exp_annotations: {summary: /a.crt on cp1 expires in 29d 0h 0m 0s}
      - {eval_time: 25d, alertname: CertificateExpiresSoon, exp_alerts: []}
      - eval_time: 32d
        alertname: CertificateExpiring
        exp_alerts: &paged
          - exp_labels: {severity: critical, host: cp1, path: /a.crt, kind: leaf}
            exp_annotations: {summary: "/a.crt on cp1 has expired, or will within 7 days"}
      - {eval_time: 25d, alertname: CertificateExpiring, exp_alerts: *paged}

  - name: Findings keep their severity, and expiry does not alert twice
    interval: 30m
    input_series:
      - series: certwright_finding{host="cp1", path="/a.crt", reason="not_served", severity="critical"}
        values: 1+0x10
      - series: certwright_finding{host="cp1", path="/b.crt", reason="expiring", severity="warning"}
        values: 1+0x10
      - series: certwright_finding{host="cp2", reason="unreachable", severity="unknown"}
        values: 1+0x10
    alert_rule_test:
      - {eval_time: 0m, alertname: CertificateFinding, exp_alerts: []}
      - eval_time: 1h
        alertname: CertificateFinding
        exp_alerts:
          - exp_labels: {severity: critical, host: cp1, path: /a.crt, reason: not_served}
            exp_annotations: {summary: "cp1: not_served /a.crt"}
      - {eval_time: 1h, alertname: CertificateAuditIncomplete, exp_alerts: []}
      - eval_time: 3h
        alertname: CertificateAuditIncomplete
        exp_alerts:
          - exp_labels: {severity: warning, host: cp2, reason: unreachable}
            exp_annotations: {summary: "The audit cannot see all of cp2: unreachable"}

  - name: An audit that stops, or whose file goes away, is noticed
    interval: 30m
    input_series:
      - series: certwright_audit_timestamp_seconds
        values: 0+0x60
    alert_rule_test:
      - {eval_time: 25h, alertname: CertificateAuditStopped, exp_alerts: []}
      - eval_time: 28h
        alertname: CertificateAuditStopped
        exp_alerts: &stopped
          - exp_labels: {severity: warning}
            exp_annotations: {summary: No certificate audit has run for over a day}
      - {eval_time: 40h, alertname: CertificateAuditStopped, exp_alerts: *stopped}
