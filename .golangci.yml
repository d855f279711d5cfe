version: "2"
run:
  build-tags: [jepsen] # It only adds files, so one run sees them all.
linters:
  default: standard # This includes the analyzers of go vet.
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - gocyclo
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # A table reports write errors when it is flushed, and a message that
        # cannot be printed has nowhere else to go.
        - fmt.Fprintf
        - fmt.Fprintln
    gocyclo:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      - linters: [errcheck]
        source: ^\s*defer .*\.(Close|RemoveAll)\(
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/onceward/onceward]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
