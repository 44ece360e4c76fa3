---
# A credential type for the CA keys' passphrase: its input and its injector configuration.
inputs:
  fields:
    - id: passphrase
      label: Passphrase of the CA keys
      type: string
      secret: true
  required:
    - passphrase
injectors:
  extra_vars:
    pki_ca_passphrase: "{{ passphrase }}"
