# One set of Go flags for every target, so that no package is compiled twice.
export GOFLAGS := -buildvcs=false -trimpath
export CGO_ENABLED := 0
# golangci-lint caches findings with their files' full paths, so checkouts cannot share a cache.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.work/golangci-lint

TOOLS := scripts/tools.sh
# golangci-lint runs vet; go test would run it again, over every dependency.
GO_TEST := go test -vet=off
CLUSTER_TEST := cd test && LAB_BUILT=1 $(GO_TEST) ./cluster -count=1
PYTHON_SOURCES = $(shell find internal plugins molecule scripts -name '*.py' 2>/dev/null)

.PHONY: help go build dist dist-galaxy demo demo-kubernetes demo-cluster tools test test-quick test-real test-nodes test-cluster test-soak bench
.PHONY: docs lint lint-go lint-go-test lint-ansible lint-python lint-shell fmt clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

go:
	@scripts/check-go.sh

build: go ## Build bin/certwright and bin/modules/
	@scripts/build.sh

dist: go ## Build the collection's tarball in dist/, binaries included
	@galaxy=$$($(TOOLS) ansible-galaxy) && PATH="$$(dirname "$$galaxy"):$$PATH" scripts/dist.sh

dist-galaxy: go ## Build the same as tarballs that Galaxy takes, in dist/galaxy/
	@galaxy=$$($(TOOLS) ansible-galaxy) && PATH="$$(dirname "$$galaxy"):$$PATH" scripts/dist.sh galaxy

demo: go ## Issue an etcd cluster's PKI, and run a real etcd on it
	@cd test && go run ./demo etcd

demo-kubernetes: go ## Issue a control plane's PKI, and run a real API server on it
	@cd test && go run ./demo kubernetes

demo-cluster: go ## Renew and rotate a kubeadm cluster of four whole nodes, under load (5 min)
	@cd test && go run ./demo cluster

tools: ## Install the programs that the tests and linters need
	@$(TOOLS) ansible-playbook@newest ansible-playbook@2.14 ssh sshd openssl etcd etcd@3.6 age promtool sudo zstd chromium vault softhsm2-util \
		kubeadm@1.34 kubeadm@1.24.3 kubeadm@1.25.3 molecule golangci-lint@2 shellcheck >/dev/null

test: test-quick test-real test-nodes ## Run all tests but the long ones on whole nodes

# The longest packages start first. To cache a result, go would examine each of the million files that they open.
test-quick: go ## Run the tests that need only Go
	$(GO_TEST) -count=1 -timeout=20m ./internal/controller/site/crashtest ./internal/controller/rotate ./...

# A program that cannot be installed fails the tests that need it, and not all.
# The rotations mostly wait for restarts, so they start first and the others run beside them.
test-real: build ## Run the tests on real sshd, Ansible, etcd and Kubernetes
	-@$(MAKE) --no-print-directory tools
	cd test && LAB_BUILT=1 $(GO_TEST) -count=1 -timeout=25m ./rotation $$(go list ./... | grep -v /cluster$$)

# A cluster's own timeouts do not stretch, so these never run beside other tests.
test-nodes: build ## Run one scenario on whole nodes
	$(CLUSTER_TEST) -timeout=25m

test-cluster: build ## Run every scenario on whole nodes, or those that RUN matches (about 45 min)
	$(CLUSTER_TEST) -timeout=2h -v -tags=long -run='$(RUN)'

test-soak: build ## Keep a cluster on 30-minute certificates for three lifetimes (95 min)
	$(CLUSTER_TEST) -timeout=2h -v -tags=soak -run=Lifetimes

bench: build ## Measure speed and memory beside the peers (BENCH=-h lists the sections)
	cd test && LAB_BUILT=1 go run ./bench $(BENCH)

docs: build ## Generate the modules' stubs, the reference pages and the roles' READMEs
	$(GO_TEST) ./modules -count=1 -run=Stubs -update
	cd test && LAB_BUILT=1 $(GO_TEST) ./manual -count=1 -run=Reference -update

lint: lint-go lint-go-test lint-ansible lint-python lint-shell ## Run all linters

lint-go: go
	"$$($(TOOLS) golangci-lint@2)" run ./...

lint-go-test: go
	cd test && "$$(../$(TOOLS) golangci-lint@2)" run --build-tags=long,soak ./...

lint-ansible:
	scripts/lint-ansible.sh

lint-python:
	"$$($(TOOLS) ruff)" check --quiet .
	"$$($(TOOLS) ruff)" format --quiet --check $(PYTHON_SOURCES)
	"$$($(TOOLS) mypy)" $(PYTHON_SOURCES)

lint-shell:
	find .ci/run scripts internal plugins roles molecule test -type f \( -name '*.sh' -o -path .ci/run \) -exec "$$($(TOOLS) shellcheck)" {} +

fmt: ## Format the Go and Python sources
	gofmt -w .
	"$$($(TOOLS) ruff)" format --quiet $(PYTHON_SOURCES)

clean: ## Remove what build and dist made
	rm -rf bin dist
