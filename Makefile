BIN ?= bin/slipway
PREFIX ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)

TAGS := containers_image_openpgp exclude_graphdriver_btrfs
LDFLAGS = -s -w -X slipway/pkg/cli.describedAs=$(VERSION)
HELPERS := pkg/helperbin/bin/slipway-node-amd64.gz pkg/helperbin/bin/slipway-node-arm64.gz
PROGRAM = $(abspath $(BIN))
GO_RUN := go run -tags '$(TAGS)'

CURRENT_IMAGES := kubernetes:v1.34.3 kube-router:v2.1.0
ALL_IMAGES := $(CURRENT_IMAGES) kubernetes:v1.24.3 kubernetes:v1.33.4

GOLANGCI_LINT := bin/tools/golangci-lint-2.12.2/bin/golangci-lint
NFPM := bin/tools/nfpm-2.45.2/nfpm
# What the hooks in rootfs/scripts source is checked as part of them.
SCRIPTS = $(shell git grep --untracked -lE '^\#!.*[/ ](ba)?sh$$' -- ':!*.go' ':!*.md' ':!*.yaml' ':!*.tmpl') \
	$(shell git ls-files -co --exclude-standard '*.sh' ':!rootfs/scripts')

.PHONY: build images demo test test-full lint compat bench docs install dist share FORCE
.PHONY: packages-demo packages-test
# A target's prerequisites are steps, taken in their order.
.NOTPARALLEL:

build: $(HELPERS)
	go build -tags '$(TAGS)' -ldflags '$(LDFLAGS)' -o $(BIN) ./cmd/slipway

images: build
	$(PROGRAM) assemble $(ALL_IMAGES)

demo: packages-demo build
	scripts/as-root $(PROGRAM) assemble $(CURRENT_IMAGES)
	scripts/as-root scripts/demo $(PROGRAM) $(addprefix slipway/,$(CURRENT_IMAGES))

test: packages-test build
	TAGS='$(TAGS)' TIMEOUT=20m scripts/test $(PROGRAM) $(CURRENT_IMAGES)

test-full: packages-test build
	TAGS='$(TAGS)' TIMEOUT=3h SLIPWAY_TEST_FULL=1 scripts/test $(PROGRAM) $(ALL_IMAGES)

# A cache that checkouts share would report findings against the files of another.
lint: $(GOLANGCI_LINT)
	scripts/install-packages lint
	shellcheck --external-sources --check-sourced --source-path=SCRIPTDIR $(sort $(SCRIPTS))
	go vet -tags '$(TAGS)' ./...
	GOLANGCI_LINT_CACHE=$(CURDIR)/bin/lint-cache $(GOLANGCI_LINT) run ./...

compat:
	$(GO_RUN) ./test/compat '$(or $(CATALOGUE),$(error name a folder of applications: make compat CATALOGUE=DIR))'

export PEER PEER_IMAGE ROWS RUNS
bench: packages-demo build
	scripts/as-root $(PROGRAM) assemble $(ALL_IMAGES)
	PROGRAM=$(PROGRAM) $(GO_RUN) -exec $(CURDIR)/scripts/as-root ./test/bench

docs:
	$(GO_RUN) ./cmd/slipway-docs markdown docs/commands.md

# Man pages and shell completions, laid out as in /usr/share.
share:
	rm -rf bin/share
	$(GO_RUN) ./cmd/slipway-docs share bin/share

install: build share
	install -D -m 755 $(BIN) '$(DESTDIR)$(PREFIX)/bin/slipway'
	cd bin && find share -type f -exec install -D -m 644 {} '$(abspath $(DESTDIR)$(PREFIX))/{}' ';'

# Static, so that it runs whatever the machine's glibc. The further tags keep it from loading NSS modules.
dist: $(HELPERS) share $(NFPM)
	go build -trimpath -tags '$(TAGS) netgo osusergo sqlite_omit_load_extension' \
		-ldflags '$(LDFLAGS) -linkmode external -extldflags -static' -o bin/static/slipway ./cmd/slipway
	scripts/dist $(NFPM) '$(VERSION)'

packages-demo packages-test: packages-%:
	scripts/install-packages $*

# go build knows when a helper is out of date; the archive is replaced only if it changes.
bin/helpers/slipway-node-%: FORCE
	@CGO_ENABLED=0 GOOS=linux GOARCH=$* go build -trimpath -buildvcs=false -ldflags '-s -w' -o $@.new ./cmd/slipway-node
	@cmp -s $@.new $@ || cp $@.new $@

pkg/helperbin/bin/%.gz: bin/helpers/%
	gzip -nc $< >$@.$$$$ && mv $@.$$$$ $@

# conda-forge's build saves minutes of compiling.
bin/tools/golangci-lint-%/bin/golangci-lint:
	if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --no-deps --override-channels --channel conda-forge \
			--prefix $(abspath $(@D)/..) golangci-lint==$*; \
	else \
		GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$*; \
	fi

bin/tools/nfpm-%/nfpm:
	GOBIN=$(abspath $(@D)) go install github.com/goreleaser/nfpm/v2/cmd/nfpm@v$*

.SECONDARY:
