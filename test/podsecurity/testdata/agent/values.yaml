password: ""
global:
  cattle:
    psp:
      enabled: false
