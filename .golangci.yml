version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        core:
          list-mode: lax
          files: ["**/internal/core/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/certwright/certwright/internal/core/
          deny:
            - {pkg: github.com/certwright/certwright/, desc: "see the import rules in docs/design.md"}
            - {pkg: os, desc: "core does no I/O"}
            - {pkg: net/http, desc: "core does no I/O"}
            - {pkg: syscall, desc: "core does no I/O"}
        sys:
          list-mode: lax
          files: ["**/internal/sys/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/certwright/certwright/internal/core/
            - github.com/certwright/certwright/internal/sys/
          deny:
            - {pkg: github.com/certwright/certwright/, desc: "see the import rules in docs/design.md"}
        ansible:
          list-mode: lax
          files: ["**/internal/ansible/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/certwright/certwright/internal/ansible
            - github.com/certwright/certwright/internal/core/
            - github.com/certwright/certwright/internal/sys/
          deny:
            - {pkg: github.com/certwright/certwright/, desc: "see the import rules in docs/design.md"}
        ca:
          list-mode: lax
          files: ["**/internal/ca/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/certwright/certwright/internal/ca/
            - github.com/certwright/certwright/internal/core/
            - github.com/certwright/certwright/internal/sys/
          deny:
            - {pkg: github.com/certwright/certwright/, desc: "see the import rules in docs/design.md"}
        node:
          list-mode: lax
          files: ["**/internal/node/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/certwright/certwright/internal/core/
            - github.com/certwright/certwright/internal/node/
            - github.com/certwright/certwright/internal/sys/
          deny:
            - {pkg: github.com/certwright/certwright/, desc: "see the import rules in docs/design.md"}
        controller:
          list-mode: lax
          files: ["**/internal/controller/**", "!$test", "!**/*test/*.go", "!**/internal/controller/cli/**"]
          allow:
            - github.com/certwright/certwright/internal/controller/
            - github.com/certwright/certwright/internal/core/
            - github.com/certwright/certwright/internal/sys/
            - github.com/certwright/certwright/plugins
            - github.com/certwright/certwright/roles
          deny:
            - {pkg: github.com/certwright/certwright/, desc: "see the import rules in docs/design.md"}
        podsecurity:
          list-mode: lax
          files: ["**/internal/podsecurity/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/certwright/certwright/internal/core/
            - github.com/certwright/certwright/internal/podsecurity
            - github.com/certwright/certwright/internal/sys/
          deny:
            - {pkg: github.com/certwright/certwright/, desc: "see the import rules in docs/design.md"}
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
