#!/bin/sh
# Lints and type-checks the plugin. It needs python3 with venv.
set -eu
cd "$(dirname "$0")"

packages="ruff==0.17.8 mypy==2.5.0 mypy-protobuf==5.1.0 types-grpcio==1.85.0.20261028 types-protobuf==7.37.0.20261227"
tools="${XDG_CACHE_HOME:-$HOME/.cache}/backlog-scaler/rq-lint-$(echo "$packages" | cat - requirements.txt | cksum | cut -d ' ' -f 1)"
if [ ! -e "$tools/.complete" ]; then
	python3 -m venv "$tools"
	# shellcheck disable=SC2086 # the list is split into its packages
	"$tools/bin/pip" install --quiet --disable-pip-version-check --requirement requirements.txt $packages
	touch "$tools/.complete"
fi

mkdir -p "$tools/stubs"
PATH="$tools/bin:$PATH" python -m grpc_tools.protoc -I ../../proto --mypy_out=quiet:"$tools/stubs" \
	--mypy_grpc_out=quiet:"$tools/stubs" backlogscaler/plugin/v1/plugin.proto
"$tools/bin/ruff" check --no-cache plugin.py
"$tools/bin/ruff" format --no-cache --check plugin.py
MYPYPATH="$tools/stubs" "$tools/bin/mypy" --strict --untyped-calls-exclude redis --cache-dir "$tools/mypy" plugin.py
