# `make build`, `make test` and `make demo` need only Go and make.

GO           ?= go
LINT_VERSION := 2.15.0
VERSION      ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PLATFORMS    ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
FUZZTIME     ?= 1m

# Tests behind these tags need more than Go. vet and lint still read them.
TAGS := browser,node,clusters,upgrade

ifeq ($(findstring version $(LINT_VERSION) ,$(shell golangci-lint version 2>/dev/null)),)
LINT      := .tools/golangci-lint-$(LINT_VERSION)/golangci-lint
LINT_TOOL := $(LINT)
else
LINT      := golangci-lint
endif

SHA256 := $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)

.PHONY: build test test-clusters vet lint check demo bench faults cluster fuzz dist clean help

build: ## Write bin/worker and bin/heddle
	$(GO) build -o bin/ ./cmd/...

test: ## Run the tests that need only Go
	$(GO) test -timeout 20m ./...

# These mostly wait for their clusters, so far more run at once than there are cores.
test-clusters: ## Test the bridges against real Kubernetes and Slurm, as root (options: ARGS=...)
	PATH="$$PATH:/usr/sbin" $(GO) test -tags clusters ./test/clusters -count=1 -parallel 64 -timeout 30m $(ARGS)

vet: ## Run go vet, on tagged tests too
	$(GO) vet -tags $(TAGS) ./...

lint: $(LINT_TOOL) ## Run golangci-lint, which also checks formatting
	$(LINT) run --build-tags $(TAGS) ./...

check: vet lint ## Run vet, lint and the tests with the race detector
	$(GO) test -race -timeout 30m ./...

demo: build ## Show a small federation at work
	bin/heddle demo

bench: ## Measure throughput and latency beside the baselines (options: ARGS=...)
	$(GO) run ./bench $(ARGS)

faults: ## Run the long fault suite
	$(GO) test ./test/faults -run TestFaults -v -count=1 -timeout 0 -faults 500 $(ARGS)

cluster: ## Start three NATS servers and two workers on loopback
	$(GO) run ./deploy/cluster $(ARGS)

fuzz: ## Run each fuzz target for FUZZTIME
	@set -e; for package in $$($(GO) list ./...); do \
		listed=$$($(GO) test -list '^Fuzz' $$package); \
		for target in $$(echo "$$listed" | grep '^Fuzz'); do \
			echo "$$package $$target"; \
			$(GO) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x $$package; \
		done; \
	done

dist: ## Write static archives and their checksums to dist/, for PLATFORMS
	rm -rf dist
	@set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*}; arch=$${platform#*/}; name=heddle_$(VERSION)_$${os}_$$arch; \
		echo "dist/$$name.tar.gz"; \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch $(GO) build -trimpath -o dist/$$name/ \
			-ldflags '-s -w -X github.com/heddle-io/heddle/internal/version.release=$(VERSION)' ./cmd/...; \
		cp -R LICENSE README.md deploy docs dist/$$name; \
		mkdir dist/$$name/schemas; cp schemas/*.schema.json schemas/asyncapi.yaml dist/$$name/schemas; \
		find dist/$$name -name '*.go' -delete; find dist/$$name -type d -empty -delete; \
		tar -czf dist/$$name.tar.gz -C dist $$name; \
		rm -rf dist/$$name; \
	done
	cd dist && $(SHA256) *.tar.gz > SHA256SUMS

clean: ## Remove what the other targets wrote
	rm -rf bin dist .tools

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "%-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.tools/golangci-lint-%/golangci-lint:
	GOBIN=$(abspath $(@D)) $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$*
