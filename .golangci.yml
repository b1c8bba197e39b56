version: "2"

run:
  build-tags: [containers_image_openpgp, exclude_graphdriver_btrfs]

linters:
  default: standard
  enable: [errorlint, gocritic, nolintlint, revive, unconvert, unparam]
  settings:
    nolintlint:
      allow-unused: true
      require-explanation: true
      require-specific: true
  exclusions:
    # Unchecked errors of Close, Flush, Fprint and os.Remove.
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
