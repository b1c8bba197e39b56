BIN ?= bin/slipway
TAGS := containers_image_openpgp exclude_graphdriver_btrfs
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
HELPERS := pkg/helperbin/bin/slipway-node-amd64.gz pkg/helperbin/bin/slipway-node-arm64.gz

.PHONY: build FORCE

build: $(HELPERS)
	go build -tags '$(TAGS)' -ldflags '-s -w -X slipway/pkg/cli.describedAs=$(VERSION)' -o $(BIN) ./cmd/slipway

# go build knows when a helper is out of date; the archive is replaced only if it changes.
bin/helpers/slipway-node-%: FORCE
	@CGO_ENABLED=0 GOOS=linux GOARCH=$* go build -trimpath -buildvcs=false -ldflags '-s -w' -o $@.new ./cmd/slipway-node
	@cmp -s $@.new $@ || cp $@.new $@

pkg/helperbin/bin/%.gz: bin/helpers/%
	gzip -nc $< >$@.$$$$ && mv $@.$$$$ $@

.SECONDARY:
