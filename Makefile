# build, test, demo and image need only Go. The other targets install what they run, or name what is missing.
LINT_PACKAGES := golangci-lint=2.12.2 buf=1.66.0
LINT_DIR := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/backlog-scaler/$(subst $() ,_,$(subst =,-,$(LINT_PACKAGES)))
MODULES := . examples/plugin tools e2e
# The packages of e2e. The slowest go first, so that the others run beside them.
E2E ?= ./drain ./rabbitmq ./admin ./...
# The packages of e2e that compat runs on the oldest versions in docs/versions.md.
COMPAT ?= ./rabbitmq ./kafka ./nats ./redis ./sql ./prometheus ./keda ./admin
# BENCH picks benchmarks, and ROW rows of bench-cache. SOAK is the soak's length.
BENCH ?= .
ROW ?= .
SOAK ?= 30m
# image writes ARCHIVE, or pushes to IMAGE if that is set, as in registry.example.com/backlog-scaler:0.1.0.
VERSION ?= $(shell sed -n 's/^appVersion: *"*\([^"]*\)"*/\1/p' deploy/backlog-scaler/Chart.yaml)
ARCH ?= amd64,arm64
ARCHIVE ?= dist/backlog-scaler.tar

export BACKLOG_SCALER_BINARY := $(CURDIR)/bin/backlog-scaler

.PHONY: build test demo image e2e compat bench bench-cache bench-drain soak lint vet proto docs

build:
	go build -o bin/backlog-scaler ./cmd/backlog-scaler

test:
	go test -race ./...
	cd examples/plugin && go test -race ./...
	cd tools && go test ./...

demo:
	@go run ./cmd/demo

image:
	go run -C tools ./image -source '$(CURDIR)' -version '$(VERSION)' -arch '$(ARCH)' -archive '$(abspath $(ARCHIVE))' -push '$(IMAGE)'

e2e: build
	cd e2e && go test -count=1 -p 2 -parallel 32 -timeout 40m $(E2E)

compat: build
	cd e2e && BACKLOG_SCALER_COMPAT=oldest go test -count=1 -p 2 -parallel 32 -timeout 60m $(COMPAT)

# Each benchmark has a process of its own, since the built-ins' memory is measured in it.
bench: build
	TRACES='$(abspath $(TRACES))' go test -v -run '^$$' -bench '$(BENCH)' -benchtime 1x ./internal/simulate
	cd e2e && names=$$(go test -list '$(BENCH)' ./bench ./hosted) && status=0 && for name in $$(echo "$$names" | grep ^Benchmark); do \
		go test -v -p 1 -run '^$$' -bench "^$$name\$$" -benchtime 1x -timeout 30m ./bench ./hosted || status=1; \
	done && exit $$status

bench-cache: build
	cd e2e && go test -v -run '^$$' -bench 'PageCache/$(ROW)' -benchtime 1x -timeout 40m ./pagecache $(if $(PLOT),-plot $(abspath $(PLOT)))

bench-drain: build
	cd e2e && go test -v -run '^$$' -bench JavaConsumers -benchtime 1x -timeout 50m ./drain

soak: build
	cd e2e && go test -v -count=1 -timeout 0 -run TestFaults ./faults -soak $(SOAK)

lint: $(LINT_DIR)
	$(LINT_DIR)/bin/buf lint
	for module in $(MODULES); do (cd $$module && $(LINT_DIR)/bin/golangci-lint run ./...) || exit; done
	e2e/redis/lint.sh
	e2e/lint-java.sh
	examples/rq/lint.sh

vet:
	for module in $(MODULES); do (cd $$module && go vet ./...) || exit; done

proto: $(LINT_DIR)
	$(LINT_DIR)/bin/buf generate

# docs rewrites the key tables from the code.
docs:
	go test ./cmd/backlog-scaler -run TestKeyTablesAreCurrent -update

$(LINT_DIR):
	@command -v micromamba >/dev/null || { echo 'micromamba is missing: it installs golangci-lint and buf' >&2; exit 1; }
	micromamba create --yes --quiet --prefix $@ --channel conda-forge $(LINT_PACKAGES)
