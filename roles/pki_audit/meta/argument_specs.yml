---
argument_specs:
  main:
    short_description: Report what expires, what has drifted and what is really served
    description:
      - Changes nothing on any host, and needs no CA key or passphrase. Without I(pki_ca_host) it judges a cluster by its
        own CAs, and without I(pki_layout) it detects the layout.
      - Writes C(audit.json), C(audit.prom) and C(audit.html) on the controller, except in check mode.
      - It reads the variables of the role C(pki) too. Unless it fails, it sets the fact C(pki_audit_status) to C(ok),
        C(warning), C(unknown) or C(critical) for each host.
    author: The certwright authors
    options:
      pki_audit_dir:
        type: str
        description: The controller's folder for the reports. By default C(pki-audit) in the working folder.
      pki_audit_warning:
        type: raw
        description: The time left at which a certificate is a warning. By default C(30d).
      pki_audit_critical:
        type: raw
        description: The time left at which a certificate is critical. By default C(7d).
      pki_audit_fail_on:
        type: raw
        description: The mildest status that fails the play once the reports are written, of C(warning), C(unknown) (the
          default; a host or file could not be looked at) and C(critical). C(never) lets every status pass.
      pki_audit_timeout:
        type: raw
        description: How long a listener may take to shake hands. By default C(5s).
      pki_audit_inventory:
        type: raw
        description: The role sets this to the inventory's paths, which go in the commands that findings give.
